// What the tests of the conformance suite share.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <symmem/arithmetic.hpp>
#include <symmem/tuning.hpp>
#include "harness/errors.hpp"
#include "harness/suite.hpp"
#include "workload/bench.hpp"

namespace symmem::test {

inline constexpr const char* kNeedsGpu = "it needs --device=cuda";

inline constexpr const char* kNeedsInPlace = "over PCIe, no operand is used in place";

/// A group's settings.
enum class Tuning {
  standard,
  jittery,  ///< Random delays at protocol steps, and thresholds of a kibibyte or so.
};

inline constexpr std::array kTunings{Tuning::standard, Tuning::jittery};

/// The largest operand that a shared bench has room for.
inline constexpr std::size_t kMostBytes = 1536 * kKiB;

/// Benches that last from test to test. The first call for each is collective.
Bench& bench_of(Rank& rank, Tuning tuning = Tuning::standard);

/// Collective. A bench of its own, for a test that changes or fails the group.
Bench make_bench(Rank& rank, Group group, std::size_t capacity = kMiB);

/// For tests that need two.
Stream& second_stream(Rank& rank);

/// `full`, scaled by `--effort`; at least 1.
std::size_t effort(std::size_t full);

/// The same on all ranks, and different for each `key` and `--seed`.
Random shared_random(std::uint64_t key);

/// For `Bench::run`: holds `slow_rank` back before the first two calls, and about half the rest.
std::function<void()> slow_down(Rank& rank, int slow_rank);

/// Collective, on an idle group. As if `steps` more of every operation had run.
void fast_forward(Rank& rank, Group& group, std::uint64_t steps);

/// Whether all ranks hold the same bytes.
bool same_on_all_ranks(Rank& rank, std::span<const std::byte> bytes);

}  // namespace symmem::test
