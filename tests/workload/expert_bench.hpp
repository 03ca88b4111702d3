#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "workload/arena.hpp"
#include "workload/data.hpp"
#include "workload/expert_case.hpp"

namespace symmem::test {

/// One rank's operands for a case, with the results that they must get.
struct ExpertTrial {
  ExpertCase batch;
  Router* router;
  Operand ids, counts, offsets;
  Operand storage = {}, storage_copy = {};
  DispatchOperands dispatch = {};
  CombineOperands combine = {};
  std::optional<Route> route = {};  ///< From the dispatch to the combine.
};

/// What `Bench` is to the group's calls, for those of its routers.
class ExpertBench {
 public:
  /// Collective. `capacity` is the bytes for the operands of one batch of cases.
  ExpertBench(Group group, Stream stream, std::size_t capacity);

  [[nodiscard]] Group& group() noexcept { return group_; }
  [[nodiscard]] Stream& stream() noexcept { return stream_; }

  /// Runs `cases` a few at a time, up to the first that is wrong.
  [[nodiscard]] testing::AssertionResult run(Router& router, std::span<const ExpertCase> cases);
  [[nodiscard]] testing::AssertionResult run(Router& router, const ExpertCase& batch) {
    return run(router, {&batch, 1});
  }

  // The steps. Cases are numbered from 0, as they are added.
  void clear();
  void add(Router& router, const ExpertCase& batch) { add(router, batch, router.map()); }
  void add(Router& router, const ExpertCase& batch, const ExpertMap& map);
  void upload() { arena_.upload(stream_); }

  /// `clear`, `add` and `upload`.
  void prepare(Router& router, std::span<const ExpertCase> cases);
  void prepare(Router& router, const ExpertCase& batch) { prepare(router, {&batch, 1}); }

  /// Makes the route, unless the case has one.
  void dispatch(std::size_t number);

  /// Drops the route.
  void combine(std::size_t number);
  void issue_all();

  [[nodiscard]] testing::AssertionResult check();

  /// What must hold even after a fault: nothing beside the operands was written.
  [[nodiscard]] testing::AssertionResult check_canaries();

  [[nodiscard]] ExpertTrial& trial(std::size_t number) { return trials_[number]; }

  std::function<void()> before_each = {};     ///< Of the dispatches and combines.
  std::function<void()> between_halves = {};  ///< Of those that have halves.
  std::optional<Timeout> timeout = {};

 private:
  void receive(Router& router);
  testing::AssertionResult check_memory(Arena::Scope scope);

  Group group_;
  Stream stream_;
  std::size_t capacity_;
  Arena arena_;
  Data tame_;
  Data wild_;
  std::vector<ExpertTrial> trials_;
};

}  // namespace symmem::test
