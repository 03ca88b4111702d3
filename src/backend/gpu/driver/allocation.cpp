// The kinds of local memory.

#include <unistd.h>

#include <symmem/arithmetic.hpp>
#include "backend/gpu/driver/driver_resources.hpp"
#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/pointer.hpp"
#include "base/fail.hpp"

namespace symmem::gpu {
namespace {

void require_support(Gpu& gpu, Feature feature, std::string_view what) {
  if (const Support support = gpu.probe(feature); !support) {
    fail(ErrorCode::unsupported, what, " is unavailable on cuda:", gpu.ordinal(), ": ",
         support.reason);
  }
}

struct OwnedAllocation : backend::Allocation {
  explicit OwnedAllocation(Gpu& gpu) : resources(gpu) {}

  DriverResources resources;
};

/// Host memory that is registered with CUDA. The destructor unregisters it at once, unless queued
/// work may still need it: the caller may free the memory next, and copies to whatever reuses its
/// address would go to the old pages.
class Registration final : public OwnedAllocation {
 public:
  explicit Registration(Gpu& gpu) : OwnedAllocation(gpu), reaper_(gpu.process().reaper()) {}
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;

  ~Registration() override {
    resources.release();
    reaper_.flush();
  }

 private:
  Reaper& reaper_;
};

class StreamOrderedAllocation final : public backend::Allocation {
 public:
  StreamOrderedAllocation(Gpu& gpu, std::size_t bytes, CUstream stream)
      : gpu_(gpu),
        context_(gpu.context()),
        stream_(stream),
        stream_owner_(gpu.streams().find(stream)),
        captured_(is_capturing(gpu.driver(), stream)) {
    CUdeviceptr address = 0;
    gpu.driver().cuMemAllocAsync(&address, bytes, stream);
    data = byte_pointer(address);
    size = bytes;
  }

  StreamOrderedAllocation(const StreamOrderedAllocation&) = delete;
  StreamOrderedAllocation& operator=(const StreamOrderedAllocation&) = delete;

  ~StreamOrderedAllocation() override {
    const Driver& driver = gpu_.driver();
    const CUdeviceptr address = device_pointer(data);
    const auto free = [&] {
      if (captured_ || !is_capturing(driver, stream_)) {
        driver.cuMemFreeAsync(address, stream_);
      } else {  // A graph can free only what a graph allocates.
        const auto release = [&driver, address] { return driver.cuMemFree.attempt(address); };
        gpu_.process().reaper().dispose({context_, size, release, /*stalls=*/true});
      }
    };
    quietly(driver, context_, free, stream_);
  }

 private:
  Gpu& gpu_;
  PrimaryContext context_;
  CUstream stream_;
  std::shared_ptr<void> stream_owner_;  // Null unless symmem knows the stream.
  bool captured_;
};

std::byte* allocate_shareable(Gpu& gpu, DriverResources& resources, std::size_t bytes) {
  CUdeviceptr address = 0;
  if (gpu.supports(Feature::virtual_memory) && gpu.supports(Feature::descriptor_handles)) {
    const std::size_t granularity = memory_granularity(gpu);
    bytes = round_up(bytes, granularity);
    const Handle memory =
        resources.create_memory(bytes, gpu.supports(Feature::fabric_handles).available);
    address = resources.reserve_and_map(bytes, granularity, memory);
  } else {
    require_support(gpu, Feature::legacy_ipc, "shareable memory");
    address = resources.allocate_for_ipc(bytes);
  }
  gpu.zero_now(byte_pointer(address), bytes);
  return byte_pointer(address);
}

std::byte* allocate_kind(Gpu& gpu, DriverResources& resources, std::size_t bytes, MemoryKind kind) {
  switch (kind) {
    case MemoryKind::device: return byte_pointer(resources.allocate_device(bytes));
    case MemoryKind::pinned_host: return static_cast<std::byte*>(resources.allocate_pinned(bytes));
    case MemoryKind::managed:
      require_support(gpu, Feature::managed_memory, "managed memory");
      return byte_pointer(resources.allocate_managed(bytes));
    case MemoryKind::shareable: return allocate_shareable(gpu, resources, bytes);
  }
  fail(ErrorCode::invalid_argument, "unknown kind of memory ", static_cast<int>(kind));
}

}  // namespace

std::shared_ptr<backend::Allocation> Gpu::allocate(std::size_t bytes, MemoryKind kind,
                                                   const AllocateOptions& options) {
  const auto scope = options.stream ? enter(*options.stream) : enter();
  if (options.rdma) require_support(*this, Feature::rdma, "RDMA");
  if (options.stream) {
    require_support(*this, Feature::stream_ordered_memory, "stream-ordered memory");
    return std::make_shared<StreamOrderedAllocation>(*this, bytes, options.stream->native());
  }

  auto allocation = std::make_shared<OwnedAllocation>(*this);
  allocation->data = allocate_kind(*this, allocation->resources, bytes, kind);
  allocation->size = bytes;
  allocation->host_accessible = kind == MemoryKind::pinned_host || kind == MemoryKind::managed;
  process_.allocations().insert(device_pointer(allocation->data), allocation);
  return allocation;
}

std::shared_ptr<backend::Allocation> Gpu::register_host(void* data, std::size_t bytes) {
  require_support(*this, Feature::host_registration, "host registration");
  const auto scope = enter();
  auto registration = std::make_shared<Registration>(*this);
  registration->resources.register_host(data, bytes);

  CUdeviceptr address = 0;
  driver_.cuMemHostGetDevicePointer(&address, data, 0);
  registration->data = byte_pointer(address);
  registration->size = bytes;
  registration->host_accessible = registration->data == data;
  return registration;
}

int Gpu::export_dma_buf(const void* data, std::size_t bytes) {
  require_support(*this, Feature::dma_buf, "dma-buf export");
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  require(bytes != 0 && bytes % page == 0 && device_pointer(data) % page == 0,
          "a dma-buf must start and end on a page of ", page, " bytes");

  const auto scope = enter();
  const Provenance provenance = inspect(driver_, data).provenance;
  require(provenance == Provenance::legacy || provenance == Provenance::other_device_memory,
          "a dma-buf can be made only of shareable or device memory");
  require_addressable(data, bytes, "the dma-buf's memory", private_stream_);
  return make_dma_buf(data, bytes);
}

}  // namespace symmem::gpu
