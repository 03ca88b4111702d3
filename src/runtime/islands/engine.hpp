#pragma once

#include <atomic>
#include <cstdint>

#include "backend/engine.hpp"
#include "base/concat.hpp"
#include "runtime/islands/agreement.hpp"
#include "runtime/islands/relay.hpp"
#include "runtime/islands/resources.hpp"

namespace symmem::islands {

/// The engine of a group of several islands, made of the island's own group and the network.
class Engine final : public backend::Engine {
 public:
  Engine(const plan::IslandMap& map, Group& island, Link& link, Relay& relay, Calls calls);

  [[nodiscard]] const Resources& resources() const noexcept { return resources_; }
  [[nodiscard]] const Relay& relay() const noexcept { return relay_; }

  /// The number in the group of the collective that is running.
  [[nodiscard]] std::uint64_t call_number() const noexcept { return calls_; }

  /// Runs `body` once all ranks are known to make this call. Whatever it throws fails the group.
  template <class Body>
  void run_collective(const backend::Call& call, const Body& body) {
    guard(call, call.signature == plan::kSetUp ? 0 : ++calls_, [&] {
      begin_collective(call);
      body();
      end_collective(call);
    });
  }

  /// Runs `body`, which moves messages. Whatever it throws fails the group.
  template <class Body>
  void run_transfer(const backend::Call& call, const Body& body) {
    require_no_capture(call);
    guard(call, 0, body);
  }

  [[nodiscard]] GroupHandle handle() const noexcept override { return inner_.handle(); }

  void channel_barrier(const backend::Call& call, int channel) override;
  void put_signal(const backend::Call& call, int peer, int channel) override;
  void wait_signal(const backend::Call& call, int peer, int channel) override;

  void catch_up(const backend::Call& call) override { inner_.catch_up(call); }
  void confirm_read(const backend::Call& call) override { inner_.confirm_read(call); }
  void poll() override { relay_.poll(); }
  [[nodiscard]] const std::shared_ptr<backend::Hold>& hold() const noexcept override {
    return inner_.hold();
  }
  void fast_forward(std::uint64_t steps, StreamView stream) override {
    inner_.fast_forward(steps, stream);
  }

 private:
  /// `number` is that of a collective, or 0.
  template <class Body>
  void guard(const backend::Call& call, std::uint64_t number, const Body& body) {
    const auto name = [&] {
      return concat(number != 0 ? concat("call ", number, ", ") : "", describe(call.signature));
    };
    relay_.guard(name, body);
  }

  void begin_collective(const backend::Call& call);
  void end_collective(const backend::Call& call);
  void end_agreement(const backend::Call& call) const;
  void require_no_capture(const backend::Call& call) const;

  backend::Engine& inner_;
  Relay& relay_;
  Resources resources_;
  Agreement agreement_;
  std::atomic<std::uint64_t> calls_ = 0;
  std::atomic<bool> busy_ = false;
};

/// Every collective's. src/collectives/list.cpp defines it.
backend::Recipes<Engine> recipes();

}  // namespace symmem::islands
