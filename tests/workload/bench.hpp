#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "workload/arena.hpp"
#include "workload/case.hpp"
#include "workload/data.hpp"
#include "workload/stage.hpp"

namespace symmem::test {

/// Runs cases on one rank of a group, and checks every byte: results against the reference, inputs
/// and canaries against what they were. Calls go in batches, with no synchronisation between them.
class Bench {
 public:
  /// More could fill a stream's queue, and a launch that blocks can hold up other threads' too.
  static constexpr std::size_t kMaxBatchCases = 64;

  /// Collective. `capacity` is the bytes for the operands of one batch.
  Bench(Group group, Stream stream, std::size_t capacity);

  [[nodiscard]] Group& group() noexcept { return group_; }
  [[nodiscard]] Stream& stream() noexcept { return stream_; }

  /// Sets the inputs of later cases, the norm aside, and returns the former ones.
  Data exchange_data(Data data) { return std::exchange(data_, std::move(data)); }

  /// For a group of several.
  void expect_islands(const Islands& islands) {
    data_.on_islands(islands);
    norm_data_.on_islands(islands);
  }

  /// Runs `cases` in as many batches as they need, up to the first that is wrong.
  [[nodiscard]] testing::AssertionResult run(std::span<const Case> cases,
                                             const std::function<void()>& before_each = {});
  [[nodiscard]] testing::AssertionResult run(const Case& call) { return run({&call, 1}); }

  // The steps of one batch. Cases are numbered from 0, as they are added.
  void clear();
  [[nodiscard]] bool fits(const Case& call) const;
  void add(const Case& call);
  void upload() { arena_.upload(stream_); }
  void issue(std::size_t number) { issue(number, {stream_}); }
  void issue(std::size_t number, const CallOptions& how);
  void issue_all(const std::function<void()>& before_each = {});
  [[nodiscard]] testing::AssertionResult check();

  /// What must hold even after a fault: nothing beside the operands was written.
  [[nodiscard]] testing::AssertionResult check_canaries();

  /// `clear`, `add` and `upload`.
  void prepare(std::span<const Case> cases);

  // What a case of the last batch gave.
  [[nodiscard]] std::span<const std::byte> result(std::size_t number) const;
  [[nodiscard]] Algorithm algorithm(std::size_t number) const { return trials_[number].ran; }
  [[nodiscard]] std::string_view kernel(std::size_t number) const { return trials_[number].kernel; }

 private:
  struct Trial {
    Case call;
    Staged staged;
    Algorithm ran = Algorithm::automatic;  // Until it is issued.
    std::string_view kernel = {};          // That a collective ran.
  };

  testing::AssertionResult check_memory(Arena::Scope scope);

  Group group_;
  Stream stream_;
  Arena arena_;
  Data data_;
  Data norm_data_;
  std::vector<Trial> trials_;
};

}  // namespace symmem::test
