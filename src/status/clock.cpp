#include "status/clock.hpp"

#include <atomic>
#include <limits>
#include <thread>

namespace symmem::status {
namespace {

struct BothClocks {
  std::int64_t ns;
  std::int64_t cycles;
};

/// The thread may be preempted between two reads, so this takes the closest of a few pairs.
BothClocks read_both_clocks() {
  BothClocks best{};
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (int attempt = 0; attempt < 8; ++attempt) {
    const std::int64_t before = now_ns();
    const std::int64_t count = cycles();
    const std::int64_t gap = now_ns() - before;
    if (gap >= least) continue;
    least = gap;
    best = {before + gap / 2, count};
  }
  return best;
}

double measure_cycle_ns() {
  const BothClocks start = read_both_clocks();
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const BothClocks end = read_both_clocks();
  return static_cast<double>(end.ns - start.ns) / static_cast<double>(end.cycles - start.cycles);
}

double cycle_ns() {
  // A static's guard would stay locked in a child that was forked during the measurement.
  static constinit std::atomic<double> measured = 0;
  if (double unknown = 0; measured == unknown) {
    measured.compare_exchange_strong(unknown, measure_cycle_ns());
  }
  return measured;
}

}  // namespace

std::int64_t to_ns(std::int64_t cycle_count) noexcept {
  return static_cast<std::int64_t>(static_cast<double>(cycle_count) * cycle_ns());
}

std::int64_t to_cycles(std::int64_t nanoseconds) noexcept {
  return static_cast<std::int64_t>(static_cast<double>(nanoseconds) / cycle_ns());
}

}  // namespace symmem::status
