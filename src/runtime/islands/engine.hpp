#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "backend/engine.hpp"
#include "runtime/islands/agreement.hpp"
#include "runtime/islands/collectives.hpp"
#include "runtime/islands/relay.hpp"

namespace symmem::islands {

/// The engine of a group of several islands, made of the island's own group and the network.
class Engine final : public backend::Engine {
 public:
  Engine(const plan::IslandMap& map, Group& island, Link& link, Relay& relay);

  [[nodiscard]] const plan::Thresholds& thresholds() const noexcept override { return thresholds_; }
  [[nodiscard]] GroupHandle handle() const noexcept override { return inner_.handle(); }

  void barrier(const backend::Call& call) override;
  void reduce(const backend::Collective& call, const plan::Reduction& reduction) override;
  void exchange(const backend::Collective& call, const plan::Exchange& exchange) override;
  void exchange_uneven(const backend::Collective& call,
                       const backend::UnevenExchange& exchange) override;
  void reduce_and_normalize(const backend::Collective& call, const backend::Norm& norm) override;

  void channel_barrier(const backend::Call& call, int channel) override;
  void put_signal(const backend::Call& call, int peer, int channel) override;
  void wait_signal(const backend::Call& call, int peer, int channel) override;
  void transfer(const backend::Call& call, std::span<const backend::Message> sends,
                std::span<const backend::Message> receives) override;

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
  /// Runs `body`. Whatever it throws fails the group.
  template <class Body>
  void guard(const backend::Call& call, std::uint64_t number, const Body& body);

  /// Runs `body` once all ranks are known to make this call.
  template <class Body>
  void collective(const backend::Call& call, const Body& body);

  void require_no_capture(const backend::Call& call) const;

  backend::Engine& inner_;
  Relay& relay_;
  Context context_;
  Agreement agreement_;
  plan::Thresholds thresholds_;
  std::atomic<std::uint64_t> calls_ = 0;
  std::atomic<bool> busy_ = false;
};

}  // namespace symmem::islands
