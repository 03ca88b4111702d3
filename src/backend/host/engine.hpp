#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "backend/engine.hpp"
#include "backend/host/protocols/lockstep.hpp"
#include "backend/host/protocols/signals.hpp"
#include "backend/host/protocols/simd/loops.hpp"
#include "backend/host/protocols/waiter.hpp"
#include "backend/window.hpp"
#include "base/settings.hpp"
#include "bootstrap/health.hpp"
#include "bootstrap/team.hpp"

namespace symmem::host {

/// What the host forms of the collectives are built on.
class Engine final : public backend::Engine {
 public:
  struct Layout;

  /// `crowded`: the group has more ranks than processors.
  Engine(const bootstrap::Team& team, bootstrap::Health& health, const Settings& settings,
         status::Recorder& recorder, const Layout& layout, backend::Window window,
         const Loops& loops, bool crowded);

  [[nodiscard]] Waiter& waiter() noexcept { return waiter_; }
  [[nodiscard]] Lockstep& lockstep() noexcept { return lockstep_; }
  [[nodiscard]] const Loops& loops() const noexcept { return loops_; }

  [[nodiscard]] GroupHandle handle() const noexcept override;

  void channel_barrier(const backend::Call& call, int channel) override;
  void put_signal(const backend::Call& call, int peer, int channel) override;
  void wait_signal(const backend::Call& call, int peer, int channel) override;

  /// Host waits read and write the group's health themselves.
  void catch_up(const backend::Call& /*call*/) override {}
  void poll() override {}
  [[nodiscard]] bool may_replay() const noexcept override { return false; }

  [[nodiscard]] std::shared_ptr<backend::Scratch> workspace() const override {
    return window_.scratch.lock();
  }

  void fast_forward(std::uint64_t steps, StreamView stream) override;

 private:
  [[nodiscard]] PeerPointer<std::byte> memory_at(std::size_t offset) const;

  backend::Window window_;
  std::chrono::nanoseconds timeout_;
  const Loops& loops_;
  Waiter waiter_;
  Signals signals_;
  Lockstep lockstep_;
};

/// Every collective's. src/collectives/list.cpp defines it.
backend::Recipes<Engine> recipes();

/// Collective.
std::unique_ptr<backend::Engine> make_engine(bootstrap::Team& team, bootstrap::Health& health,
                                             backend::Mapper& mapper, const Settings& settings,
                                             status::Recorder& recorder);

/// The name of the instruction set that the loops use under these settings.
std::string_view instruction_set(const Settings& settings);

}  // namespace symmem::host
