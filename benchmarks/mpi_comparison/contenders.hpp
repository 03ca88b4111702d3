// What is timed beside MPI, on what data, and how it is checked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/symmem.hpp>

#include "bench/timing.hpp"

namespace versus_mpi {

inline constexpr std::string_view kMethod =
    "Each call gets freshly written random input and its whole output is read and checked, both "
    "off the clock. The same barrier precedes every call. Contenders take turns, in rounds; a call "
    "counts its slowest rank, and the figure is the median over calls.";

struct Contender {
  std::string name;
  symmem::DataType type;
  std::span<std::byte> input;
  std::span<std::byte> output;
  /// Sums the first `count` elements, and returns the algorithm if it is known.
  std::function<std::string_view(std::size_t count)> all_reduce;
};

struct Result {
  std::string name;
  std::string_view algorithm = {};
  symmem::cli::Spread time = {};
  std::size_t calls = 0;
  std::uint64_t wrong_calls = 0;  // Over all ranks.
};

struct Row {
  std::size_t bytes;
  std::vector<Result> results;  // MPI's comes first.

  [[nodiscard]] double speedup(const Result& result) const {
    return results.front().time.median / result.time.median;
  }
};

/// Collective. Small sizes get `max_calls` calls, and large ones fewer.
Row measure(symmem::Group& group, std::span<const Contender> contenders, std::size_t bytes,
            std::size_t max_calls, unsigned seed);

/// Collective. The time to get `bytes` of zeroed memory on each rank that every rank has mapped.
Row measure_allocation(symmem::Group& group, std::size_t bytes);

}  // namespace versus_mpi
