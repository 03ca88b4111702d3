#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "backend/engine.hpp"
#include "backend/gpu/context.hpp"
#include "backend/gpu/launcher.hpp"
#include "backend/gpu/meter.hpp"
#include "backend/gpu/monitor.hpp"
#include "backend/gpu/nvtx_range.hpp"
#include "backend/gpu/protocols.hpp"
#include "backend/gpu/sm_budget.hpp"
#include "backend/window.hpp"
#include "base/settings.hpp"
#include "bootstrap/health.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// What the GPU forms of the collectives are built on.
class Engine final : public backend::Engine {
 public:
  /// What the ranks have set up together.
  struct Shared {
    Topology topology;
    SmBudget budget;
    backend::Window workspace;
    backend::Window staging;  // Empty if that is in the workspace.
  };

  Engine(Context& context, const bootstrap::Team& team, bootstrap::Health& health,
         const backend::FormLayout<Engine>& layout, Shared shared, const Settings& settings,
         status::Recorder& recorder);

  /// The `T` that begins this rank's `scratch`, and that no peer touches. If that is host memory,
  /// another in the device's takes its place, zeroed.
  template <class T>
  [[nodiscard]] T* on_device(PeerPointer<std::byte> scratch) {
    return reinterpret_cast<T*>(on_device(own_copy(scratch), sizeof(T)));
  }

  [[nodiscard]] const Launcher& launcher() const noexcept { return launcher_; }

  /// For a form that has scratch of its own.
  [[nodiscard]] Launcher launcher(PeerPointer<std::byte> scratch) const {
    Launcher result = launcher_;
    result.scratch = scratch;
    return result;
  }

  /// Where each rank's staging is.
  [[nodiscard]] std::vector<std::byte*> staging() const;

  /// Null unless the target has multicast.
  [[nodiscard]] std::byte* multicast_staging() const;
  [[nodiscard]] Monitor& monitor() noexcept { return monitor_; }

  /// Calls `launch(call, arguments...)`, which queues the call's work. Every kernel that may wait
  /// for a peer is queued through here, so that profilers show it and its stream is watched.
  ///
  /// A launch blocks while the stream's queue is full, as it may be behind a held kernel. So this
  /// thread counts as a listener meanwhile, and then throws the fault that ended the hold.
  void run(const auto& launch, const auto& call, const auto&... arguments) {
    const NvtxRange range(call.signature);
    monitor_.note(call.stream);
    if (!calls_tell_) {
      launch(call, arguments...);
      return;
    }
    {
      const backend::Hold::Listener listener(*hold());
      launch(call, arguments...);
    }
    if (health_.failed()) [[unlikely]] {
      throw Error(*health_.error());
    }
  }

  [[nodiscard]] GroupHandle handle() const noexcept override { return launcher_.group; }

  void channel_barrier(const backend::Call& call, int channel) override;
  void put_signal(const backend::Call& call, int peer, int channel) override;
  void wait_signal(const backend::Call& call, int peer, int channel) override;
  void catch_up(const backend::Call& call) override;
  void confirm_read(const backend::Call& call) override;
  std::unique_ptr<backend::UserKernel> load_user_kernel(void* handle, bool dependent) override;

  void poll() override { monitor_.poll(); }
  [[nodiscard]] bool may_replay() const noexcept override { return captured_; }
  void fast_forward(std::uint64_t steps, StreamView stream) override;

  [[nodiscard]] std::shared_ptr<backend::Scratch> workspace() const override {
    return window_.scratch.lock();
  }
  void quiesce(std::chrono::nanoseconds timeout) override;
  void set_suspended(bool suspended) noexcept override;

 private:
  [[nodiscard]] std::byte* own_copy(PeerPointer<std::byte> scratch) const;
  std::byte* on_device(std::byte* in_workspace, std::size_t bytes);
  GroupHandle make_handle(const bootstrap::Team& team, const Settings& settings);

  Context& context_;
  backend::Window window_;
  backend::Window staging_;
  std::vector<std::shared_ptr<backend::Allocation>> device_parts_;
  detail::GroupState* state_;
  std::shared_ptr<void> sm_limit_;
  bootstrap::Health& health_;
  bool calls_tell_;
  Monitor monitor_;
  Meter meter_;
  std::atomic<bool> captured_ = false;
  Launcher launcher_;
  Signals signals_;
  std::function<void(std::uint64_t, StreamView)> fast_forward_;
};

/// Every collective's. src/collectives/gpu_list.cpp defines it.
backend::Recipes<Engine> recipes();

/// Collective.
std::unique_ptr<backend::Engine> make_engine(Context& context, bootstrap::Team& team,
                                             bootstrap::Health& health, backend::Mapper& mapper,
                                             Topology topology, const Settings& settings,
                                             status::Recorder& recorder);

}  // namespace symmem::gpu
