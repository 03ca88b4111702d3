#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/device.hpp>

#include "bench/request.hpp"
#include "bench/timing.hpp"
#include "bench/workload.hpp"

namespace symmem::cli {

struct Row {
  std::size_t bytes;
  std::size_t count;
  Selection asked;
  Algorithm algorithm;
  std::string_view kernel;  ///< Empty if the operation has none.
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

std::string describe_device(const Report& report);

// The table, in the order in which a sweep prints it.
std::string format_heading(const Report& report);
std::string format_row(const Report& report, const Row& row);
std::string format_summary(std::size_t wrong);

}  // namespace symmem::cli
