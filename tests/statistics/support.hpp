// What the tests of statistics share.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>

#include <symmem/arithmetic.hpp>

#include "harness/suite.hpp"
#include "workload/bench.hpp"
#include "workload/expert_bench.hpp"

namespace symmem::test {

using Seconds = std::chrono::duration<double>;

/// Calls and bytes, by `collective` or `collective kernel`.
using Counts = std::map<std::string, std::pair<std::uint64_t, std::uint64_t>>;

Counts counts_of(const Statistics& statistics);

/// Adds what this rank's statistics must show for `times` runs of a bench's `cases`.
void expect_cases(Counts& counts, Bench& bench, std::span<const Case> cases, int times = 1);

/// Collective. A bench on a new group.
Bench new_bench(Rank& rank, const Variables& variables = {});

/// A router, and one batch for it that is ready to issue.
struct Experts {
  static constexpr RouterOptions kOptions{.experts = 24, .top_k = 2, .hidden = 64, .max_tokens = 5};

  /// Collective.
  Experts(Rank& rank, bool halves);

  ExpertBench bench;
  Router router;
};

/// Collective. Every rank runs `call` and waits for its stream, but `late` begins 5 ms after the
/// others. Succeeds if each of those has waited about so long for `late`, and nobody for another.
///
/// A loaded machine makes other ranks late too. So an attempt that fails is made again, with a
/// longer delay after some; blame that is misplaced grows with it.
[[nodiscard]] testing::AssertionResult names_alone(Rank& rank, Group& group, int late,
                                                   const std::function<void()>& call);

/// Polls until `condition` holds, for at most the suite's timeout.
[[nodiscard]] bool eventually(const Rank& rank, const std::function<bool()>& condition);

}  // namespace symmem::test
