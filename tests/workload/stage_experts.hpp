#pragma once

#include <cstddef>

#include "workload/expert_bench.hpp"

namespace symmem::test {

/// Takes a case's operands from the arena, fills the inputs, and says what the outputs must be.
/// The arena's findings about them will carry `owner`.
ExpertTrial stage_experts(const ExpertCase& batch, Router& router, const ExpertMap& map, int rank,
                          Arena& arena, Data& data, std::size_t owner);

}  // namespace symmem::test
