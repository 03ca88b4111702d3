// Ranks that disagree, or of which one is wrong, all get an error at once. The groups' deadline is
// long, so an error that only a deadline gave would be a `timeout`, and fail these tests.
#include <array>
#include <string_view>
#include <vector>

#include "base/concat.hpp"
#include "faults/faults.hpp"

namespace symmem::test {
namespace {

/// One rank makes the call `odd`, and the rest `usual`. The error has a phrase about each.
void check_mismatch(Rank& rank, const Case& usual, const Case& odd, std::string_view about_usual,
                    std::string_view about_odd) {
  NEEDS_RANKS(2);
  Bench bench = doomed_bench(rank, {}, 4 * kMiB);
  const int victim = victim_of(rank, static_cast<int>(about_odd.size()));
  const std::optional<Error> error = error_in(bench, rank.index() == victim ? odd : usual);
  EXPECT_TRUE(is_error(error, ErrorCode::mismatch, {about_usual, about_odd}));
  rank.stream().synchronize();
  rank.meet();
  EXPECT_TRUE(bench.check_canaries());
}

RANK_TEST(Mismatch, InCount) {
  check_mismatch(rank, {.count = 100}, {.count = 101}, "100 x", "101 x");
  check_mismatch(rank, {.count = 100}, {.count = 0}, "(100 x", "(0 x");
}

RANK_TEST(Mismatch, InCountAcrossProtocols) {
  check_mismatch(rank, {.count = 400'000}, {.count = 7}, "400000 x", "7 x");
  check_mismatch(rank, {.count = 400'000}, {.count = 200'000}, "400000 x", "200000 x");
}

RANK_TEST(Mismatch, InType) {
  check_mismatch(rank, {.count = 9}, {.type = DataType::int32, .count = 9}, "float32", "int32");
}

RANK_TEST(Mismatch, InReduction) {
  check_mismatch(rank, {.count = 9}, {.op = ReduceOp::prod, .count = 9}, "sum", "prod");
}

RANK_TEST(Mismatch, InRoot) {
  for (const Kind kind : {Kind::broadcast, Kind::gather}) {
    check_mismatch(rank, {.kind = kind, .count = 9}, {.kind = kind, .count = 9, .root = 1},
                   "root 0", "root 1");
  }
}

RANK_TEST(Mismatch, InCollective) {
  check_mismatch(rank, {.count = 9}, {.kind = Kind::all_gather, .count = 9}, "all_reduce",
                 "all_gather");
  check_mismatch(rank, {.kind = Kind::barrier}, {.kind = Kind::all_to_all_uneven, .count = 9},
                 "barrier", "all_to_all_uneven");
}

RANK_TEST(Mismatch, InAlgorithm) {
  check_mismatch(rank, {.algorithm = Algorithm::one_shot, .count = 999},
                 {.algorithm = Algorithm::two_shot, .count = 999}, "one_shot", "two_shot");
}

RANK_TEST(Mismatch, InKernel) {
  const std::string_view small = rank.on_gpu() ? "one_shot_ll" : "one_shot_staged";
  const std::string_view large = rank.on_gpu() ? "one_shot_bulk" : "one_shot_direct";
  for (const Kind kind : {Kind::all_reduce, Kind::all_gather}) {
    check_mismatch(rank, {.kind = kind, .kernel = small, .count = 99},
                   {.kind = kind, .kernel = large, .count = 99}, small, large);
  }
}

RANK_TEST(Mismatch, InWhereTheCountsAre) {
  const Kind kind = Kind::all_to_all_uneven;
  check_mismatch(rank, {.kind = kind, .count = 9}, {.kind = kind, .count = 9, .host_counts = true},
                 "(float32)", "(float32, host counts)");
}

// The receiver has room for what it expects and no more, so a longer piece would hit a canary.
RANK_TEST(Mismatch, BetweenHostCounts) {
  NEEDS_RANKS(2);
  constexpr std::size_t kEach = 7000;
  const auto ranks = static_cast<std::size_t>(rank.size());
  const int receiver = victim_of(rank, 3);
  const int sender = (receiver + 1) % rank.size();
  for (const Place place : {Place::allocated, Place::ordinary}) {
    for (const std::size_t expected : {std::size_t{0}, kEach - 1, kEach + 1}) {
      Group group = doomed_group(rank);
      Arena arena(group, kMiB);
      const std::vector sends(ranks, kEach);
      std::vector receives = sends;
      if (rank.index() == receiver) receives[sender] = expected;
      const Operand input = arena.take(0, "input", place, 0, ranks * kEach, DataType::int32);
      const Operand output = arena.take(0, "output", place, 0, ranks * kEach + 1, DataType::int32)
                                 .part(0, (ranks - 1) * kEach + receives[sender]);
      arena.tolerate(output, [](std::size_t, Bits, Bits) { return true; });
      arena.upload(rank.stream());
      rank.meet();

      const std::optional<Error> error = error_of([&] {
        group.all_to_all_uneven(input, output, HostCounts{sends, receives},
                                {.stream = rank.stream()});
        group.barrier({.stream = rank.stream()});
        group.synchronize(rank.stream());
      });
      EXPECT_TRUE(is_error(error, ErrorCode::mismatch,
                           {concat("rank ", receiver), concat("expected ", expected, " x int32"),
                            concat("rank ", sender, " sent 7000 x int32")}));
      rank.stream().synchronize();
      rank.meet();
      EXPECT_EQ(arena.check(rank.stream()).value_or(Arena::Finding{}).text, "");
      rank.meet();
    }
  }
}

RANK_TEST(Mismatch, InShapeAlone) {
  const Kind norm = Kind::all_reduce_rms_norm;
  check_mismatch(rank, {.kind = norm, .count = 64, .rows = 4},
                 {.kind = norm, .count = 128, .rows = 2}, "rows of 64", "rows of 128");
  check_mismatch(rank, {.kind = Kind::reduce_scatter, .count = 8},
                 {.kind = Kind::reduce_scatter, .count = 4, .rows = 2}, "reduce_scatter", "layout");
}

RANK_TEST(Mismatch, BetweenASendAndItsReceive) {
  NEEDS_RANKS(2);
  for (const Case& odd :
       {Case{.kind = Kind::send, .count = 40'000, .root = 1},
        Case{.kind = Kind::send, .type = DataType::int32, .count = 30'000, .root = 1}}) {
    Bench bench = doomed_bench(rank);
    const Case usual{.kind = Kind::send, .count = 30'000, .root = 1};
    if (rank.index() < 2) error_in(bench, rank.index() == 0 ? odd : usual);
    const std::string_view about_odd = odd.type == usual.type ? "40000 x" : "x int32";
    EXPECT_TRUE(
        is_error(await_fault(bench.group()), ErrorCode::mismatch, {"30000 x float32", about_odd}));
    rank.stream().synchronize();
    rank.meet();
    if (rank.index() < 2) {
      EXPECT_TRUE(bench.check_canaries());
    }
  }
}

RANK_TEST(Mismatch, InSettings) {
  NEEDS_RANKS(2);
  NEEDS_PROCESSES();
  const bool odd = rank.index() == victim_of(rank, 0);
  for (const char* name : {"SYMMEM_PACKET_LIMIT", "SYMMEM_ONE_SHOT_LIMIT"}) {
    const auto make = [&] { return doomed_group(rank, {}, {{name, odd ? "1111" : "2222"}}); };
    EXPECT_TRUE(is_error(error_of(make), ErrorCode::mismatch, {name, "1111", "2222"}));
  }
  const auto make = [&] { return doomed_group(rank, {.max_blocks = odd ? 11 : 22}); };
  EXPECT_TRUE(is_error(error_of(make), ErrorCode::mismatch, {"11", "22"}));
}

RANK_TEST(Mismatch, InTheCallsThatAGroupIsFor) {
  NEEDS_RANKS(2);
  NEEDS_PROCESSES();
  const Calls calls = rank.index() == victim_of(rank, 0) ? Calls::messages : Calls::all;
  EXPECT_TRUE(is_error(error_of([&] { return doomed_group(rank, {.calls = calls}); }),
                       ErrorCode::mismatch, {"calls", "messages", "all"}));
}

RANK_TEST(Mismatch, InTheSizeOfABuffer) {
  NEEDS_RANKS(2);
  Group group = doomed_group(rank);
  const std::size_t bytes = rank.index() == victim_of(rank, 1) ? 1111 : 2222;
  EXPECT_TRUE(is_error(error_of([&] { return group.allocate(bytes); }), ErrorCode::mismatch,
                       {"1111", "2222"}));
}

RANK_TEST(Rejection, OfOneRanksArgumentFailsAllWithTheCause) {
  Bench bench = doomed_bench(rank);
  const int victim = victim_of(rank, 1);
  if (rank.index() == victim) {
    const Case call{.op = ReduceOp::bit_xor, .count = 9};
    EXPECT_TRUE(is_error(error_in(bench, call), ErrorCode::invalid_argument, {"bit_xor"}));
  } else {
    EXPECT_TRUE(blames(error_in(bench, {.count = 9}), ErrorCode::aborted, victim, {"bit_xor"}));
  }
  rank.stream().synchronize();
  rank.meet();
  check_recovery(rank, bench.group(), -1);
}

RANK_TEST(Rejection, OfOneRanksMemoryFailsTheRendezvousOnAll) {
  Bench bench = doomed_bench(rank);
  const int victim = victim_of(rank, 2);
  const Memory memory = rank.device().allocate(kKiB, MemoryKind::shareable);
  std::array<std::byte, kKiB> unshareable{};
  void* data = rank.index() == victim ? unshareable.data() : memory.data();
  const std::optional<Error> error = error_of([&] { return bench.group().rendezvous(data, kKiB); });
  if (rank.index() == victim) {
    EXPECT_TRUE(is_error(error, ErrorCode::invalid_argument, {"shar"}));
  } else {
    EXPECT_TRUE(blames(error, ErrorCode::aborted, victim, {"shar"}));
  }

  // Set-up has rolled back, and the group is unharmed.
  EXPECT_EQ(bench.group().rendezvous(memory.data(), kKiB).size(), kKiB);
  EXPECT_TRUE(bench.run({.count = 9}));
}

}  // namespace
}  // namespace symmem::test
