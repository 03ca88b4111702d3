#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/device.hpp>

#include "bench/request.hpp"

namespace symmem::cli {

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
inline Spread spread_of(std::span<const double> seconds) {
  const auto quantile = [&](std::size_t quarters) {
    const std::size_t position = quarters * (seconds.size() - 1);
    const double below = seconds[position / 4];
    const double above = seconds[(position + 3) / 4];
    return 1e6 * (below + (above - below) * static_cast<double>(position % 4) / 4);
  };
  return {quantile(0), quantile(1), quantile(2), quantile(3), quantile(4)};
}

struct Row {
  std::size_t bytes;
  std::size_t count;
  Algorithm asked;
  Algorithm algorithm;
  Spread time;
  std::size_t samples;
  int calls;
  double algorithm_bandwidth;  ///< GB/s.
  double bus_bandwidth;
  std::size_t wrong;
  std::optional<std::size_t> group_bytes = {};  ///< With `--footprint`.
};

struct Method {
  std::string_view name;
  std::string_view description;
};

/// A sweep and what it was measured on.
struct Report {
  const Request& request;
  int ranks;
  Device device;  ///< Rank 0's.
  bool shared_gpu;
  bool mps;
  bool bound;  ///< The benchmark gave each rank a processor of its own.
  std::optional<int> max_blocks;
  Method method;
  std::vector<Row> rows = {};

  [[nodiscard]] std::size_t wrong() const;
};

// The table, in the order in which a sweep prints it.
std::string format_heading(const Report& report);
std::string format_row(const Report& report, const Row& row);
std::string format_summary(const Report& report);

}  // namespace symmem::cli
