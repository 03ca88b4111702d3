// The times of every kernel that a threshold chooses between, and what follows from them.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/tuning.hpp>

#include "bench/timing.hpp"

namespace symmem::cli {

/// A kernel's part in the thresholds, on any device. With `packets` (LL on a GPU, staged on the
/// host) data travels together with its flags. With `bulk` (direct on the host) ranks exchange
/// headers first.
enum class Way { one_shot_packets, one_shot_bulk, two_shot_packets, two_shot_bulk, automatic };

std::string_view to_string(Way way);

struct Times {
  std::vector<double> rounds;   ///< The median sample of each, in seconds.
  std::vector<double> samples;  ///< Of all rounds, in rising order.
  std::string_view kernel = {};
};

struct Point {
  std::size_t bytes;
  std::map<Way, Times> ways = {};  ///< Those that the operation has, and that have room.
};

/// One operation, at rising sizes.
struct Curve {
  std::string_view operation;
  std::vector<Point> points = {};
};

struct Survey {
  Tuning tuning;         ///< The group's, and so what `automatic` ran with.
  std::string workload;  ///< `bfloat16, symmetric memory, out of place`.
  Curve all_reduce;
  Curve norm;

  [[nodiscard]] std::array<const Curve*, 2> curves() const { return {&all_reduce, &norm}; }

  /// The points at which `automatic`, which must have been timed, is too slow.
  [[nodiscard]] int misses() const;
};

/// The thresholds that suit the times of the forced ways.
Thresholds fit(const Survey& survey);

/// How `automatic` compares with the fastest forced way. Both figures are shares of that one's
/// time.
struct Verdict {
  Way best;
  double excess;
  double allowance;  ///< 5%, or the larger interquartile range of the two.

  [[nodiscard]] bool holds() const { return excess <= allowance; }
};

Verdict judge(const Point& point);

}  // namespace symmem::cli
