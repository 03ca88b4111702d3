#include "backend/gpu/nvidia/host_memory.hpp"

#include <utility>
#include <vector>

#include <symmem/arithmetic.hpp>
#include "backend/gpu/nvidia/driver_resources.hpp"
#include "backend/gpu/nvidia/pointer.hpp"
#include "backend/scratch.hpp"
#include "base/fail.hpp"
#include "os/mapping.hpp"
#include "os/memory_file.hpp"

namespace symmem::gpu {
namespace {

/// It takes none of the GPU's memory, so a suspend has nothing to give back.
class HostScratch final : public backend::Scratch {
 public:
  using Scratch::Scratch;

  [[nodiscard]] std::size_t bytes() const noexcept override { return 0; }
};

class HostMemoryMapper final : public backend::Mapper {
 public:
  explicit HostMemoryMapper(Gpu& gpu) : gpu_(gpu) {}

  backend::Window allocate(bootstrap::Team& team, std::size_t bytes, bool /*multicast*/) override {
    return gpu_.share_host_memory(team, bytes);
  }

  backend::Window allocate_scratch(bootstrap::Team& team,
                                   const backend::ScratchRequest& request) override {
    return as_scratch(gpu_.share_host_memory(team, request.bytes),
                      std::make_shared<HostScratch>(request));
  }

  backend::AllocationId identify(const void* data, std::size_t bytes) override {
    gpu_.require_addressable(data, bytes, "the memory", {});
    const auto scope = gpu_.enter();
    const PointerAttributes pointer = inspect(gpu_.driver(), data);
    return {pointer.buffer_id, pointer.block_id};
  }

  backend::Window map(bootstrap::Team& team, void* data, std::size_t /*bytes*/,
                      bool /*multicast*/) override {
    backend::Window window{
        .peers = std::vector<std::byte*>(team.size()), .owner = {}, .scratch = {}};
    window.peers[team.rank()] = static_cast<std::byte*>(data);
    team.agree("identify GPU memory", [&] {
      const auto scope = gpu_.enter();
      CUdeviceptr start = 0;
      std::size_t size = 0;
      if (gpu_.driver().cuMemGetAddressRange.attempt(&start, &size, device_pointer(data)))
        window.owner = gpu_.process().allocations().find(start);
    });
    return window;
  }

 private:
  Gpu& gpu_;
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

std::unique_ptr<backend::Mapper> make_host_memory_mapper(Gpu& gpu) {
  return std::make_unique<HostMemoryMapper>(gpu);
}

}  // namespace symmem::gpu
