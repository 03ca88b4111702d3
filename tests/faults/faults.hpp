// What the tests of the failure contract share.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include <symmem/arithmetic.hpp>
#include "harness/errors.hpp"
#include "harness/suite.hpp"
#include "workload/bench.hpp"

#define NEEDS_RANKS(count) \
  if (rank.size() < (count)) GTEST_SKIP() << "it needs " #count " ranks"

#define NEEDS_PROCESSES() \
  if (rank.layout().as != As::processes) GTEST_SKIP() << "it needs a process for each rank"

namespace symmem::test {

using Clock = std::chrono::steady_clock;

/// Short, yet a rank that is merely waiting for a core does not miss it.
Timeout short_timeout(const Rank& rank);

/// Collective. A group that is going to fail, so it does not log.
Group doomed_group(Rank& rank, const GroupOptions& options = {}, Variables variables = {});
Bench doomed_bench(Rank& rank, const GroupOptions& options = {}, std::size_t capacity = kMiB);

/// The rank that misbehaves. It varies with `key` and `--seed`.
int victim_of(const Rank& rank, int key);

/// What a rank sees of a fault in `call`, on either back end.
std::optional<Error> error_in(Bench& bench, const Case& call, std::optional<Timeout> timeout = {});

/// For all ranks but `victim`, which may be -1. The failed group refuses work, `shrink` gives one
/// of the survivors in their old order, and both the device and that group work.
void check_recovery(Rank& rank, Group& failed, int victim);

/// Records what `Group::on_fault` delivers.
class FaultListener {
 public:
  explicit FaultListener(Group& group);

  [[nodiscard]] int calls() const;

  /// Makes no call on the group. Nothing if the callback does not run within seconds.
  [[nodiscard]] std::optional<Error> wait() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace symmem::test
