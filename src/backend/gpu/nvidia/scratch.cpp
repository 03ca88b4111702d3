// A group's own memory on a GPU. The addresses are reserved once. The memory behind them is
// created, exchanged and mapped in the same way at set-up and at each resume.
#include "backend/gpu/driver/scratch.hpp"

#include <chrono>
#include <new>
#include <utility>
#include <vector>

#include <symmem/arithmetic.hpp>
#include "backend/gpu/driver/mapping.hpp"
#include "backend/gpu/nvidia/tripwire.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"

namespace symmem::gpu {
namespace {

class VirtualScratch final : public backend::Scratch {
 public:
  VirtualScratch(Gpu& gpu, const bootstrap::Team& team, SharingMode mode, Settings settings,
                 const backend::ScratchRequest& request)
      : Scratch(request),
        gpu_(gpu),
        mode_(std::move(mode)),
        settings_(std::move(settings)),
        rank_(team.rank()),
        ranks_(team.size()),
        wants_multicast_(request.multicast && mode_.multicast),
        granule_(wants_multicast_ ? mode_.multicast_granularity : mode_.granularity),
        stride_(round_up(request.bytes, granule_)) {}

  /// Collective. The window has no owner.
  backend::Window open(bootstrap::Team& team) {
    team.agree("reserve GPU addresses", [&] {
      const auto scope = gpu_.enter();
      base_ = addresses_.reserve(stride_ * ranks_, mode_.granularity);
      if (wants_multicast_) multicast_address_ = addresses_.reserve(stride_, granule_);
    });
    map_memory(team);
    wants_multicast_ = wants_multicast_ && map_multicast(team);
    fill(team);

    backend::Window window;
    for (int rank = 0; rank < ranks_; ++rank) window.peers.push_back(byte_pointer(copy_of(rank)));
    window.base = window.peers.front();
    window.stride = stride_;
    if (wants_multicast_) window.multicast = multicast_->address;
    return window;
  }

  [[nodiscard]] std::size_t bytes() const noexcept override { return stride_; }
  [[nodiscard]] std::size_t suspendable_bytes() const noexcept override { return stride_; }

  void save() override try {
    const Range skipped = transient();
    const std::size_t after = skipped.offset + skipped.bytes;
    for (const Range range : {Range{0, skipped.offset}, Range{after, request().bytes - after}}) {
      std::vector<std::byte>& copy =
          saved_.emplace_back(range.offset, std::vector<std::byte>(range.bytes)).second;
      gpu_.upload(copy.data(), own() + range.offset, copy.size());  // It copies either way.
    }
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::out_of_memory, "suspend: the host has no room for what the GPU must keep");
  }

  void release() noexcept override {
    unmap();
    try {
      cover();
    } catch (const std::exception& error) {
      log(settings_, LogLevel::fault, "rank ", rank_,
          ": a graph replayed before resume would cost the CUDA context: ", error.what());
    }
  }

  void restore(bootstrap::Team& team) override {
    unmap();
    map_memory(team);
    // Graphs have the address, so the group cannot go on without it.
    if (wants_multicast_ && !map_multicast(team)) {
      fail(ErrorCode::out_of_memory,
           "resume: the group cannot get its multicast mapping back; SYMMEM_LOG=setup says why");
    }
    fill(team);
  }

  void forget() noexcept override {
    saved_.clear();
    if (!is_lost()) tripwire_.reset();
  }

 private:
  [[nodiscard]] CUdeviceptr copy_of(int rank) const { return base_ + rank * stride_; }
  [[nodiscard]] std::byte* own() const { return byte_pointer(copy_of(rank_)); }

  void map_memory(bootstrap::Team& team) {
    auto exports = team.gather("allocate GPU memory", [&] {
      const auto scope = gpu_.enter();
      mine_ = create_allocation(gpu_, memory_, mode_.path, stride_, granule_, Contents::flags);
      return export_allocation(gpu_, mode_, mine_);
    });
    team.agree("map GPU memory", [&] {
      const auto scope = gpu_.enter();
      const std::vector<bootstrap::Payload> payloads = std::exchange(exports, {});
      memory_.map(copy_of(rank_), stride_, mine_.handle);
      for (int peer = 0; peer < ranks_; ++peer) {
        if (peer == rank_) continue;
        try {
          map_export(gpu_, mode_.locations[peer], payloads[peer], copy_of(peer), memory_);
        } catch (const Error& error) {
          fail(error.code(), "cannot map the memory of rank ", peer, ": ", error.what());
        }
      }
    });
  }

  bool map_multicast(bootstrap::Team& team) {
    multicast_ = make_multicast(gpu_, team, mode_, settings_,
                                {mine_.handle, stride_, own(), multicast_address_});
    return multicast_ != nullptr;
  }

  void fill(bootstrap::Team& team) {
    team.agree("fill GPU memory", [&] {
      gpu_.zero_now(own(), stride_);
      for (const auto& [offset, copy] : saved_)
        gpu_.upload(own() + offset, copy.data(), copy.size());
    });
  }

  /// Only the reaper's thread ends a use of shared memory: two at once can race in the driver.
  void unmap() noexcept {
    multicast_.reset();
    memory_.release();
    gpu_.process().reaper().await_releases(std::chrono::seconds(10));
  }

  /// Kernels reach a peer's scratch only once a call has begun. The copy engine does not ask.
  void cover() {
    const auto scope = gpu_.enter();
    if (!tripwire_) tripwire_ = Tripwire::of(gpu_);
    if (request().is_workspace) {
      tripwire_->cover(base_, stride_ * ranks_, copy_of(rank_), memory_);
    } else {
      tripwire_->cover(copy_of(rank_), stride_, /*state=*/0, memory_);
    }
  }

  Gpu& gpu_;
  const SharingMode mode_;
  const Settings settings_;
  const int rank_;
  const int ranks_;
  bool wants_multicast_;
  const std::size_t granule_;
  const std::size_t stride_;

  // They are released from the last to the first.
  DriverResources addresses_{gpu_};
  std::shared_ptr<Tripwire> tripwire_;
  DriverResources memory_{gpu_};  // Whatever is mapped at those addresses.
  std::unique_ptr<Multicast> multicast_;

  CUdeviceptr base_ = 0;
  CUdeviceptr multicast_address_ = 0;
  SharedAllocation mine_;
  std::vector<std::pair<std::size_t, std::vector<std::byte>>> saved_;  // By offset.
};

}  // namespace

backend::Window make_scratch(Gpu& gpu, bootstrap::Team& team, const SharingMode& mode,
                             const Settings& settings, const backend::ScratchRequest& request) {
  const auto scratch = std::make_shared<VirtualScratch>(gpu, team, mode, settings, request);
  return as_scratch(scratch->open(team), scratch);
}

}  // namespace symmem::gpu
