// Allocation and registration.
#include <map>
#include <mutex>
#include <optional>

#include "per_process.hpp"
#include "registry.hpp"
#include "result.hpp"

namespace symmem::nccl {
namespace {

struct Allocations {
  struct Entry {
    Device device;
    Memory memory;
  };

  std::mutex mutex;
  std::map<void*, Entry> entries;
};

Allocations& allocations() { return per_process<Allocations>(); }

}  // namespace
}  // namespace symmem::nccl

using namespace symmem;
using namespace symmem::nccl;

extern "C" {

ncclResult_t ncclMemAlloc(void** data, std::size_t bytes) {
  return guarded(__func__, [&] {
    out(data, "the address") = nullptr;
    if (bytes == 0) return;
    const Device device = platform::device(platform::current_ordinal());
    const Memory memory = device.allocate(bytes, MemoryKind::shareable);
    const std::scoped_lock lock(allocations().mutex);
    allocations().entries.insert({memory.data(), {device, memory}});
    *data = memory.data();
  });
}

ncclResult_t ncclMemFree(void* data) {
  if (data == nullptr) return ncclSuccess;
  return guarded(__func__, [&] {
    std::unique_lock lock(allocations().mutex);
    auto entry = allocations().entries.extract(data);
    lock.unlock();
    require(!entry.empty(), data, " is not from this process's ncclMemAlloc, or has been freed");

    const Device device = entry.mapped().device;
    device.synchronize();  // The caller's kernels may still be using it.
    entry = {};
    release_unused();
    device.synchronize();  // Hands what was dropped back to the driver.
  });
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void* data, std::size_t bytes, void** handle) {
  return guarded(__func__, [&] {
    const Shared communicator = open_communicator(comm);
    out(handle, "the handle") = nullptr;
    require(data != nullptr || bytes == 0, "the buffer is null");
    *handle = communicator->registrations.add(data);
  });
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* handle) {
  return guarded(__func__, [&] {
    const Shared communicator = communicators().get(comm);
    if (handle != nullptr) communicator->registrations.take(handle);
  });
}

}  // extern "C"
