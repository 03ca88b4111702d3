#include "backend/gpu/driver/host_memory.hpp"

#include <utility>
#include <vector>

#include <symmem/arithmetic.hpp>
#include "backend/gpu/driver/driver_resources.hpp"
#include "backend/gpu/driver/pointer.hpp"
#include "backend/gpu/driver/shared_allocation.hpp"
#include "backend/gpu/local.hpp"
#include "backend/scratch.hpp"
#include "os/mapping.hpp"
#include "os/memory_file.hpp"

namespace symmem::gpu {
namespace {

constexpr int kHostCopyBlocks = 8;  // Enough to fill a PCIe link.

/// It takes none of the GPU's memory, so a suspend has nothing to give back.
class HostScratch final : public backend::Scratch {
 public:
  using Scratch::Scratch;

  [[nodiscard]] std::size_t bytes() const noexcept override { return 0; }
};

class HostMemoryMapper final : public backend::Mapper {
 public:
  HostMemoryMapper(Gpu& gpu, SharingMode mode) : gpu_(gpu), mode_(std::move(mode)) {}

  backend::Window allocate(bootstrap::Team& team, std::size_t bytes, bool /*multicast*/) override {
    return gpu_.share_host_memory(team, bytes);
  }

  backend::Window allocate_scratch(bootstrap::Team& team,
                                   const backend::ScratchRequest& request) override {
    return as_scratch(gpu_.share_host_memory(team, request.bytes),
                      std::make_shared<HostScratch>(request));
  }

  backend::AllocationId identify(const void* data, std::size_t bytes) override {
    return find(data, bytes).id;
  }

  backend::Window map(bootstrap::Team& team, void* data, std::size_t bytes,
                      bool /*multicast*/) override {
    backend::Window window;
    window.peers.resize(team.size());
    window.peers[team.rank()] = static_cast<std::byte*>(data);
    team.agree("identify GPU memory", [&] {
      window.owner = gpu_.process().allocations().find(find(data, bytes).address);
    });
    return window;
  }

 private:
  /// It refuses the same memory as with peer access, so a program that runs here runs there too.
  [[nodiscard]] SharedAllocation find(const void* data, std::size_t bytes) const {
    const auto scope = gpu_.enter();
    BorrowedHandles handles(gpu_);
    return find_allocation(gpu_, handles, mode_, data, bytes);
  }

  Gpu& gpu_;
  SharingMode mode_;
};

}  // namespace

backend::Window Gpu::share_host_memory(bootstrap::Team& team, std::size_t bytes) {
  const std::size_t stride = round_up(bytes, os::Mapping::alignment_for(bytes));
  const std::vector<bootstrap::Payload> files = team.gather("allocate host memory", [&] {
    return bootstrap::Payload::of(stride, std::make_shared<const os::Descriptor>(
                                              os::create_memory_file(stride, team.size())));
  });

  backend::Window window;
  team.agree("map host memory", [&] {
    std::call_once(host_copy_loaded_, [&] {
      host_copy_ = make_local_work(*this, kHostCopyBlocks).copy_rows;
      shares_host_memory_.store(true, std::memory_order_release);
    });
    const auto row = std::make_shared<os::Mapping>(stride * files.size());
    for (std::size_t rank = 0; rank < files.size(); ++rank)
      row->place(rank * stride, *files[rank].descriptor, stride);

    const auto resources = std::make_shared<DriverResources>(*this);
    const auto scope = enter();
    resources->register_host(row->data(), stride * files.size(), row);
    window.owner = resources;
    window.base = static_cast<std::byte*>(device_address(row->data()));
    window.stride = stride;
    for (std::size_t rank = 0; rank < files.size(); ++rank)
      window.peers.push_back(window.base + rank * stride);
  });
  return window;
}

bool Gpu::copy_within_host_memory(void* destination, const void* source, std::size_t bytes,
                                  StreamView stream) {
  if (!shares_host_memory_.load(std::memory_order_acquire)) return false;
  const ContextScope scope(driver_, context(), stream.native());
  if (inspect(driver_, destination).provenance != Provenance::host ||
      inspect(driver_, source).provenance != Provenance::host)
    return false;
  host_copy_({static_cast<std::byte*>(destination),
              static_cast<const std::byte*>(source),
              bytes,
              bytes,
              {0, bytes}},
             stream);
  return true;
}

std::unique_ptr<backend::Mapper> make_host_memory_mapper(Gpu& gpu, SharingMode mode) {
  return std::make_unique<HostMemoryMapper>(gpu, std::move(mode));
}

}  // namespace symmem::gpu
