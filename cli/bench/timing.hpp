// The timing loops of `symmem bench`, `symmem tune` and the comparison with MPI: one by the host's
// clock, and one by a GPU's. All times are seconds on this rank.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include <symmem/group.hpp>

namespace symmem::cli {

/// A call by the host's clock. What comes before and after it is off the clock.
struct HostCall {
  std::function<void()> prepare;
  std::function<void()> call;
  std::function<void()> check;
};

/// In each round, each contender makes its warm-up calls and then its timed calls.
struct Turns {
  std::size_t rounds = 1;
  std::size_t warm_ups = 0;
  std::size_t timed = 1;
};

/// Collective. The times of each contender's calls. Contenders take turns, so that a slow spell of
/// the machine hits them all, and the same barrier precedes every call.
std::vector<std::vector<double>> time_on_host(Group& group, std::span<const HostCall> contenders,
                                              Turns turns);

/// The time of each of `samples` runs of `batch`, after one that warms up. All are queued on
/// `stream` before any is waited for, so the GPU never idles between them.
std::vector<double> time_on_gpu(Group& group, StreamView stream, const std::function<void()>& batch,
                                int samples);

/// Of the time of one call, over the samples, in microseconds.
struct Spread {
  double least;
  double lower_quartile;
  double median;
  double upper_quartile;
  double most;

  [[nodiscard]] double interquartile_range() const { return upper_quartile - lower_quartile; }
};

/// Of samples in rising order.
Spread spread_of(std::span<const double> seconds);

}  // namespace symmem::cli
