// Counting signals and channel barriers. Every counter only grows, so none is ever reset.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <symmem/handle.hpp>

#include "backend/call.hpp"
#include "backend/host/protocols/waiter.hpp"

namespace symmem::host {

/// Any number of threads may use it at once.
class Signals {
 public:
  /// The zeroed shared memory that each rank needs.
  static std::size_t footprint(int ranks);

  Signals(Waiter& waiter, PeerPointer<std::byte> memory);

  void put(int peer, int channel);
  void wait(const backend::Call& call, int peer, int channel);
  void barrier(const backend::Call& call, int channel);
  void fast_forward(std::uint64_t steps);

 private:
  using Counter = std::atomic<std::uint64_t>;

  /// The barriers that `rank` has entered.
  [[nodiscard]] Counter& arrivals(int rank, int channel) const;
  [[nodiscard]] Counter& sent(int sender, int receiver, int channel) const;
  [[nodiscard]] Counter& taken(int sender, int channel);

  Waiter& waiter_;
  PeerPointer<Counter> counters_;  // A row of channels for arrivals, then one for each sender.
  std::vector<Counter> taken_;
};

}  // namespace symmem::host
