#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "bench/workload.hpp"

namespace symmem::cli {

class Testbed;

/// The options that an operation gives a meaning to.
enum Takes : unsigned {
  kData = 1U << 0U,
  kAlgorithm = 1U << 1U,
  kOp = 1U << 2U,
  kInPlace = 1U << 3U,
  kRoot = 1U << 4U,
  kRows = 1U << 5U,
  kNorm = 1U << 6U,
  kKernel = 1U << 7U,
  kUneven = 1U << 8U,  ///< No option: the ranks' shares differ.
};

struct Operation {
  std::string_view name;
  std::string_view call;  ///< What `Group::kernels` knows it as; empty if it has none.
  unsigned options;
  /// Bus bandwidth is algorithm bandwidth times `passes * (ranks - 1) / ranks`, or equal to it if
  /// `passes` is 0, as in nccl-tests.
  int passes;
  /// The workload whose larger operand has at most `count` elements.
  Workload (*prepare)(Testbed& testbed, std::size_t count);

  [[nodiscard]] bool takes(Takes option) const noexcept { return (options & option) != 0; }
};

std::span<const Operation> all_operations();

/// The names, separated by commas.
std::string list_operations();

/// Takes a name in any case, with `-`, `_` or nothing between its words.
const Operation& parse_operation(std::string_view text);

}  // namespace symmem::cli
