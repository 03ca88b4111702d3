// What the tests of routers share.
#pragma once

#include "conformance/conformance.hpp"
#include "workload/expert_bench.hpp"

namespace symmem::test {

/// On the group of `bench_of`. The first call for each is collective.
ExpertBench& expert_bench_of(Rank& rank, Tuning tuning = Tuning::standard);

/// Collective, on idle streams.
Router make_router(Rank& rank, const Group& group, const RouterOptions& options);

/// Rows of an odd length, and a few experts on each rank.
RouterOptions small_router(const Rank& rank, ExpertLayout layout);

}  // namespace symmem::test
