// `symmem bench moe`: checks and times a router's dispatch and combine.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/router.hpp>

#include "bench/report.hpp"
#include "bench/request.hpp"
#include "bench/testbed.hpp"

namespace symmem::cli {

struct MoeRequest {
  /// Of this it takes the job's options, the method's, the type, the hidden size and the memory.
  Request bench = {.ranks = {},
                   .device = {},
                   .group = {},
                   .sizes = {0},
                   .kernels = {},
                   .type = DataType::bfloat16,
                   .symmetric = false,
                   .hidden = 7168,
                   .output_type = {},
                   .calls = {},
                   .samples = {},
                   .json = {},
                   .name = {}};
  int experts = 256;
  int top_k = 8;
  std::vector<std::size_t> tokens = {1, 16, 128};
  std::vector<ExpertLayout> layouts = {ExpertLayout::by_expert, ExpertLayout::flat};
  bool skewed = false;  ///< All tokens choose the first experts.
};

struct MoeRow {
  ExpertLayout layout;
  std::size_t tokens;
  std::size_t rows;  ///< The most that any rank got.
  std::size_t scratch_bytes;
  std::string_view kernel;
  Spread dispatch;
  Spread combine;
  Spread round_trip;
  std::size_t wrong;
};

struct MoeReport {
  const MoeRequest& request;
  Report setting;  ///< It has no rows.
  std::vector<MoeRow> rows = {};

  [[nodiscard]] std::size_t wrong() const;
};

/// Collective. Checks and times one layer, by the method of the testbed's request.
MoeRow measure_layer(Testbed& testbed, const MoeRequest& request, ExpertLayout layout,
                     std::size_t tokens);

/// As `bench` does for the group's calls.
int bench_moe(const MoeRequest& request, std::vector<std::string> command);

}  // namespace symmem::cli
