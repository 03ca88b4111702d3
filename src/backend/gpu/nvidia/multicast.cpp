// Binding and mapping wait, with no timeout, until every device has been added. So each step is a
// phase of its own, and no rank starts one until all have finished the previous one.

#include "backend/gpu/driver/multicast.hpp"

#include <functional>

#include "backend/gpu/driver/kernels.hpp"
#include "backend/gpu/nvidia/handle_type.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"

namespace symmem::gpu {
namespace {

struct StepResult {
  bool succeeded = false;
  CUmemFabricHandle fabric = {};
};

CUmulticastObjectProp multicast_properties(int ranks, std::size_t bytes, Path path) {
  CUmulticastObjectProp properties{};
  properties.numDevices = ranks;
  properties.size = bytes;
  properties.handleTypes = handle_type(path);
  return properties;
}

/// Ranks add distinct values, whose sum is exact in any order.
constexpr float addend_of(int rank) { return static_cast<float>(1000 + rank); }

class Builder {
 public:
  Builder(Gpu& gpu, bootstrap::Team& team, const SharingMode& mode, const Settings& settings,
          const MulticastRequest& request)
      : gpu_(gpu), team_(team), mode_(mode), settings_(settings), request_(request) {}

  std::unique_ptr<Multicast> build() {
    const bool built = phase("create the multicast object", &Builder::create) &&
                       phase("add GPUs to the multicast object", &Builder::add) &&
                       phase("bind the multicast object", &Builder::bind) &&
                       phase("check the multicast object", &Builder::check);
    return built ? std::move(result_) : nullptr;
  }

 private:
  /// Runs `step` on all ranks, and returns whether it succeeded on all. An error in a step is only
  /// logged, so that the buffer can still be made without multicast.
  bool phase(std::string_view name, void (Builder::*step)()) {
    payloads_ = team_.gather(name, [&] {
      shareable_ = {};
      try {
        const auto scope = gpu_.enter();
        std::invoke(step, this);
        return bootstrap::Payload::of(StepResult{true, shareable_.fabric}, shareable_.descriptor);
      } catch (const Error& error) {
        log(settings_, LogLevel::setup, "rank ", team_.rank(), " could not ", name,
            ", so this buffer has no multicast: ", error.what());
        return bootstrap::Payload::of(StepResult{});
      }
    });
    bool succeeded = true;
    for (const bootstrap::Payload& payload : payloads_)
      succeeded &= payload.as<StepResult>().succeeded;
    return succeeded;
  }

  /// The switch's slots serve every program on its GPUs, and NCCL fails if it finds none.
  void take_slot() {
    std::atomic<std::uint32_t>& taken = gpu_.vendor().multicast_slots;
    const std::uint32_t others = taken++;
    resources_.keep({&taken, [](std::atomic<std::uint32_t>* count) { --*count; }});
    if (others >= settings_.multicast_slots) {
      fail(ErrorCode::out_of_memory, "this GPU has ", others,
           " slots, and SYMMEM_MULTICAST_SLOTS is ", settings_.multicast_slots);
    }
  }

  void create() {
    take_slot();
    if (team_.rank() != 0) return;
    object_ = resources_.create_multicast(team_.size(), size_, mode_.path);
    shareable_ = export_handle(gpu_, object_, mode_.path);
  }

  void add() {
    if (team_.rank() != 0) {
      const bootstrap::Payload& creator = payloads_.front();
      object_ = resources_.import_handle(
          {mode_.path, creator.as<StepResult>().fabric, creator.descriptor});
    }
    gpu_.driver().cuMulticastAddDevice(object_, gpu_.device());
  }

  void bind() {
    const std::size_t granule = mode_.multicast_granularity;
    resources_.bind(object_, 0, request_.memory, request_.bytes);
    std::byte* probe = request_.unused;
    if (probe == nullptr) {
      const Handle memory = resources_.create_memory(granule, mode_.path == Path::fabric);
      probe = byte_pointer(resources_.reserve_and_map(granule, granule, memory));
      resources_.bind(object_, probe_offset_, memory, granule);
    }
    const CUdeviceptr address =
        request_.reserved != 0 ? request_.reserved : resources_.reserve(size_, granule);
    resources_.map(address, size_, object_);
    result_->address = byte_pointer(address);
    result_->size = request_.bytes;

    const float addend = addend_of(team_.rank());
    gpu_.upload(probe, &addend, sizeof addend);
  }

  void check() {
    const std::shared_ptr<void> page = gpu_.pinned_page();
    KnownSum parameter{reinterpret_cast<const float*>(result_->address + probe_offset_),
                       static_cast<float*>(gpu_.device_address(page.get()))};
    void* parameters[] = {&parameter};
    const Kernel kernel = gpu_.load(known_sum_kernel());
    gpu_.run_now([&](CUstream stream) {
      gpu_.driver().cuLaunchKernel(static_cast<CUfunction>(kernel.function), 1, 1, 1, 1, 1, 1, 0,
                                   stream, parameters, nullptr);
    });

    float expected = 0;
    for (int rank = 0; rank < team_.size(); ++rank) expected += addend_of(rank);
    const float sum = *static_cast<const float*>(page.get());
    if (sum != expected) {
      fail(ErrorCode::system, "the switch gave ", std::to_string(sum), " for a sum that is ",
           std::to_string(expected));
    }
  }

  Gpu& gpu_;
  bootstrap::Team& team_;
  const SharingMode& mode_;
  const Settings& settings_;
  const MulticastRequest& request_;

  // Memory in use is never written, even if the old value were restored, because its owner's
  // kernels may be using it. For such memory the sum is checked in one extra granule, bound after
  // it.
  const std::size_t probe_offset_ = request_.unused != nullptr ? 0 : request_.bytes;
  const std::size_t size_ =
      request_.bytes + (request_.unused != nullptr ? 0 : mode_.multicast_granularity);

  std::unique_ptr<Multicast> result_ = std::make_unique<Multicast>(gpu_);
  DriverResources& resources_ = result_->resources;
  Handle object_ = 0;
  ShareableHandle shareable_;                 // Sent to the peers in the current phase.
  std::vector<bootstrap::Payload> payloads_;  // Received in the previous phase.
};

}  // namespace

Handle DriverResources::create_multicast(int ranks, std::size_t bytes, Path path) {
  const CUmulticastObjectProp properties = multicast_properties(ranks, bytes, path);
  Handle handle = 0;
  acquire(driver_.cuMulticastCreate, &handle, &properties);
  undo_with(driver_.cuMemRelease, handle);
  return handle;
}

void DriverResources::bind(Handle multicast, std::size_t offset, Handle memory, std::size_t bytes) {
  acquire(driver_.cuMulticastBindMem, multicast, offset, memory, 0, bytes, 0);
  undo_with(driver_.cuMulticastUnbind, multicast, gpu_.device(), offset, bytes);
}

std::size_t find_multicast_granularity(Gpu& gpu, const SharingMode& mode) {
  const CUmulticastObjectProp properties =
      multicast_properties(static_cast<int>(mode.locations.size()), mode.granularity, mode.path);
  const auto scope = gpu.enter();
  // The recommended granularity is hundreds of megabytes, which every buffer would round up to.
  std::size_t granularity = 0;
  return gpu.driver().cuMulticastGetGranularity.attempt(&granularity, &properties,
                                                        CU_MULTICAST_GRANULARITY_MINIMUM)
             ? granularity
             : 0;
}

std::unique_ptr<Multicast> make_multicast(Gpu& gpu, bootstrap::Team& team, const SharingMode& mode,
                                          const Settings& settings,
                                          const MulticastRequest& request) {
  return Builder(gpu, team, mode, settings, request).build();
}

}  // namespace symmem::gpu
