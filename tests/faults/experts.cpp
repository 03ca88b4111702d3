// A router's mistakes are named errors on every rank, and its group can carry on after a loss.
#include <csignal>
#include <functional>
#include <string_view>

#include "base/concat.hpp"
#include "faults/faults.hpp"
#include "workload/expert_bench.hpp"

namespace symmem::test {
namespace {

RouterOptions usual_router(ExpertLayout layout = ExpertLayout::by_expert) {
  return {.experts = 12,
          .top_k = 3,
          .hidden = 40,
          .max_tokens = 9,
          .layout = layout,
          .local_experts = 12};
}

/// A router on a group that is going to fail.
struct Doomed {
  Doomed(Rank& owner, ExpertLayout layout, int key)
      : rank(owner),
        bench(doomed_group(rank), rank.stream(), kMiB),
        router(bench.group(), usual_router(layout)),
        victim(victim_of(rank, key)) {
    rank.meet();
  }

  [[nodiscard]] bool is_victim() const { return rank.index() == victim; }
  [[nodiscard]] ExpertCase batch() const { return full_batch(router.options()); }

  /// A GPU's peers may finish a call in which one rank has failed, but not the next.
  std::optional<Error> error_in(const std::function<void()>& calls) {
    return error_of([&] {
      calls();
      bench.group().barrier({.stream = rank.stream()});
      bench.group().synchronize(rank.stream());
    });
  }

  void expect_canaries() {
    rank.stream().synchronize();
    rank.meet();
    EXPECT_TRUE(bench.check_canaries());
  }

  /// The victim is told of its mistake, and the others of the victim's.
  void expect_mistake(const std::function<void()>& calls, std::string_view phrase) {
    const std::optional<Error> error = error_in(calls);
    EXPECT_TRUE(is_victim() ? is_error(error, ErrorCode::invalid_argument, {phrase})
                            : blames(error, ErrorCode::aborted, victim, {phrase}));
    expect_canaries();
  }

  void expect_mismatch(const std::function<void()>& calls,
                       std::initializer_list<std::string_view> phrases) {
    EXPECT_TRUE(is_error(error_in(calls), ErrorCode::mismatch, phrases));
    expect_canaries();
  }

  Rank& rank;
  ExpertBench bench;
  Router router;
  int victim;
};

RANK_TEST(ExpertMistakes, AnUnknownExpert) {
  // The last is a valid id in its low 32 bits.
  for (int key = 0; const std::int64_t id : {12LL, -2LL, 1LL << 32}) {
    Doomed world(rank, kExpertLayouts[key % 2], key);
    ExpertCase batch = world.batch();
    batch.resolves_first = ++key == 2;
    world.bench.prepare(world.router, batch);
    std::vector<std::int64_t> ids(batch.tokens * 3, 5);
    if (world.is_victim()) ids[7] = id;
    const Memory memory = rank.device().allocate(std::span(ids).size_bytes());
    rank.device().copy(memory.data(), ids.data(), memory.size(), rank.stream());
    rank.stream().synchronize();
    rank.meet();

    Operand& operand = world.bench.trial(0).ids;
    operand = {
        .data = memory.span<std::byte>().data(), .count = ids.size(), .type = DataType::int64};
    world.expect_mistake([&] { world.bench.issue_all(); },
                         concat("expert_ids[7] is ", id, ", an unknown expert"));
  }
}

// The tight operands of the case are one row longer than the call is told.
RANK_TEST(ExpertMistakes, MoreRowsThanAnOperandHolds) {
  for (int key = 0; key < 4; ++key) {
    Doomed world(rank, kExpertLayouts[key % 2], key);
    ExpertCase batch = world.batch();
    batch.tight = true;
    batch.weights = false;
    batch.placement = key % 3 == 0 ? Placement::symmetric : Placement::ordinary;
    world.bench.prepare(world.router, batch);
    ExpertTrial& trial = world.bench.trial(0);
    trial.dispatch.row_experts = {};
    const std::size_t rows = rank.gather(trial.dispatch.rows.count / batch.length)[world.victim];
    if (world.is_victim()) {
      (key < 2 ? trial.dispatch.rows.count : trial.combine.rows.count) -= batch.length;
    }
    world.expect_mistake([&] { world.bench.issue_all(); },
                         concat("gives this rank ", rows, " rows, but rows holds ", rows - 1));
  }
}

RANK_TEST(ExpertMistakes, StorageThatHoldsNoRoute) {
  Doomed world(rank, ExpertLayout::by_expert, 0);
  ExpertCase batch = world.batch();
  batch.storage = Storage::own;
  world.bench.prepare(world.router, batch);
  const Operand storage = world.bench.trial(0).storage;
  const auto calls = [&] {
    world.bench.dispatch(0);
    if (world.is_victim()) rank.device().fill(storage.data, 0x5A, storage.count, rank.stream());
    world.bench.combine(0);
  };
  world.expect_mistake(calls, "holds no route of 9 tokens");
}

RANK_TEST(ExpertMistakes, InTheArguments) {
  using Change = std::function<void(Doomed&, ExpertTrial&)>;
  const auto send_first = [](Doomed& world, ExpertTrial& trial) {
    Route route = world.router.route(trial.ids);
    world.router.send_dispatch(route, trial.dispatch, {.stream = world.rank.stream()});
  };
  const auto set_map = [](const ExpertMap& held) {
    return [held](Doomed& world, ExpertTrial&) {
      ExpertMap map(world.rank.size());
      map[0] = held[0];
      world.router.set_map(map, {world.rank.stream()});
    };
  };
  const std::pair<Change, std::string_view> mistakes[] = {
      {[](auto&, auto& trial) { --trial.dispatch.tokens.count; }, "tokens has 359 elements"},
      {[](auto&, auto& trial) { --trial.dispatch.rows.count; }, "do not make rows of 40"},
      {[](auto&, auto& trial) { trial.dispatch.rows.type = DataType::float16; }, "rows is float16"},
      {[](auto&, auto& trial) { trial.dispatch.row_weights = {}; }, "row_weights has 0 elements"},
      {[](auto&, auto& trial) { trial.dispatch.scales = trial.ids; }, "need a scale_length"},
      {[](auto&, auto& trial) { trial.dispatch.tokens.data = trial.dispatch.rows.data; },
       "rows overlaps tokens"},
      {[](auto&, auto& trial) { trial.batch.length = 41; }, "longer than the router's 40 x"},
      {[](auto&, auto& trial) { trial.batch.quantization = Quantization::fp8_per_128; },
       "must be float8_e4m3"},
      {[](auto&, auto& trial) { trial.batch.dispatch_kernel = "fast"; }, "is not a kernel"},
      {[](auto&, auto& trial) { --trial.combine.weights.count; }, "weights has 26 elements"},
      {[](auto& world, auto& trial) {
         world.router.combine(world.router.route(trial.ids), trial.combine);
       },
       "not resolved"},
      {[](auto& world, auto&) { world.router.receive(); }, "has sent nothing"},
      {set_map({{0, 12}}), "12, an unknown expert"},
      {set_map({{0, 1, 3}}), "expert 2 is on no rank"},
      {set_map({std::vector(13, 0)}), "local_experts is 12"},
  };
  for (int key = 0; const auto& [change, phrase] : mistakes) {
    Doomed world(rank, ExpertLayout::by_expert, key++);
    world.bench.prepare(world.router, world.batch());
    const auto calls = [&] {
      if (world.is_victim()) change(world, world.bench.trial(0));
      world.bench.issue_all();
    };
    world.expect_mistake(calls, phrase);
  }

  Doomed world(rank, ExpertLayout::by_expert, 0);
  world.bench.prepare(world.router, world.batch());
  const auto calls = [&] {
    send_first(world, world.bench.trial(0));
    world.is_victim() ? world.bench.dispatch(0) : world.router.receive({rank.stream()});
  };
  world.expect_mistake(calls, "send_dispatch still awaits its receive");
}

// These involve no peer, so the group carries on.
RANK_TEST(ExpertMistakes, InARouteAreLocal) {
  Doomed world(rank, ExpertLayout::by_expert, 0);
  const Memory memory = rank.device().allocate(world.router.route_bytes(9) + 512);
  const Span<std::byte> storage = memory.span<std::byte>().subspan(256);
  const auto ids = [&](std::size_t count, DataType type = DataType::int32) {
    return AnyConstSpan(memory.data(), count, type);
  };
  const auto refuses = [](const auto& call, std::string_view phrase) {
    return is_error(error_of(call), ErrorCode::invalid_argument, {phrase});
  };
  Router& router = world.router;
  EXPECT_TRUE(refuses([&] { return router.route(ids(30)); }, "too many tokens: 10"));
  EXPECT_TRUE(refuses([&] { return router.route(ids(4)); }, "rows of top_k"));
  EXPECT_TRUE(refuses([&] { return router.route(ids(3, DataType::float32)); }, "int32 or int64"));
  EXPECT_TRUE(refuses([&] { return router.route(ids(3), storage.subspan(0, 16)); }, "needs"));
  EXPECT_TRUE(refuses([&] { return router.route(ids(3), storage.subspan(4)); }, "not aligned"));
  rank.meet();
  EXPECT_TRUE(world.bench.run(router, world.batch()));
}

RANK_TEST(ExpertMistakes, InTheOptionsLeaveTheGroupAsItWas) {
  Doomed world(rank, ExpertLayout::by_expert, 0);
  const auto error_with = [&](const auto& change) {
    RouterOptions options = usual_router();
    change(options);
    return error_of([&] { return Router(world.bench.group(), options); });
  };
  const auto refuses = [&](const auto& change, std::string_view phrase) {
    return is_error(error_with(change), ErrorCode::invalid_argument, {phrase});
  };
  EXPECT_TRUE(refuses([](auto& options) { options.experts = 0; }, "experts is 0"));
  EXPECT_TRUE(refuses([](auto& options) { options.top_k = kMaxTopK + 1; }, "top_k is 33"));
  EXPECT_TRUE(refuses([](auto& options) { options.hidden = SIZE_MAX; }, "hidden is too large"));
  EXPECT_TRUE(refuses([](auto& options) { options.max_tokens = 1U << 30; }, "past the limit"));
  EXPECT_TRUE(refuses([](auto& options) { options.alignment = 0; }, "alignment is 0"));
  EXPECT_TRUE(refuses([](auto& options) { options.experts = 1000; }, "local_experts is 12"));
  if (rank.size() > 1) {
    EXPECT_TRUE(is_error(error_with([&](auto& options) { options.top_k += world.is_victim(); }),
                         ErrorCode::mismatch, {"top 3 of 12", "top 4 of 12"}));
  }
  rank.meet();
  EXPECT_TRUE(world.bench.run(world.router, world.batch()));
}

RANK_TEST(ExpertMismatch, InTheCall) {
  NEEDS_RANKS(2);
  const std::pair<std::function<void(ExpertCase&)>, std::string_view> differences[] = {
      {[](auto& batch) { batch.length = 24; }, "rows of 24 x bfloat16"},
      {[](auto& batch) { batch.type = DataType::float16; }, "40 x float16"},
      {[](auto& batch) { batch.sum_type = DataType::float16; }, "combine(router"},
      {[](auto& batch) { batch.quantization = Quantization::fp8_per_token; }, "to fp8_per_token"},
      {[](auto& batch) { batch.weights = false; }, ", weights"},
      {[](auto& batch) { batch.values = true; }, ", values"},
      {[](auto& batch) { batch.resolves_first = true; }, "resolve(router"},
      {[](auto& batch) { batch.halves = true; }, "dispatch(router"},
  };
  for (int key = 0; const auto& [change, phrase] : differences) {
    Doomed world(rank, kExpertLayouts[key % 2], key);
    ++key;
    ExpertCase batch = world.batch();
    if (world.is_victim()) change(batch);
    world.bench.prepare(world.router, batch);
    world.expect_mismatch([&] { world.bench.issue_all(); }, {phrase});
  }
}

RANK_TEST(ExpertMismatch, InTheRoute) {
  NEEDS_RANKS(2);
  for (const ExpertLayout layout : kExpertLayouts) {
    for (const auto again : {&ExpertBench::dispatch, &ExpertBench::combine}) {
      Doomed world(rank, layout, 1);
      ExpertCase batch = world.batch();
      // Staged rows of different routes collide in the scratch, which ThreadSanitizer would report.
      if (rank.layout().as == As::threads) batch.placement = Placement::symmetric;
      std::vector cases(2, batch);
      cases[1].routing = Routing::same_experts;
      world.bench.prepare(world.router, cases);
      const auto calls = [&] {
        world.bench.dispatch(0);
        world.bench.dispatch(1);
        (world.bench.*again)(world.is_victim() ? 1 : 0);
      };
      world.expect_mismatch(calls, {"route was resolved by call"});
    }
  }
}

RANK_TEST(ExpertMismatch, InTheRouterOrItsMap) {
  NEEDS_RANKS(2);
  Doomed world(rank, ExpertLayout::flat, 2);
  Router second(world.bench.group(), world.router.options());
  world.bench.prepare(world.is_victim() ? second : world.router, world.batch());
  rank.meet();
  world.expect_mismatch([&] { world.bench.issue_all(); }, {"dispatch(router"});

  Doomed other(rank, ExpertLayout::flat, 3);
  ExpertMap map = other.router.map();
  if (other.is_victim()) std::swap(map.front(), map.back());
  other.expect_mismatch([&] { other.router.set_map(map, {rank.stream()}); },
                        {"set_map(", "digest"});
}

/// The survivors keep the experts that they had, and share out the victim's.
void carry_on(Rank& rank, Doomed& world) {
  ExpertMap map = world.router.map();
  const std::vector<int> orphans = map[world.victim];
  map.erase(map.begin() + world.victim);
  for (const int expert : orphans) map[expert % map.size()].push_back(expert);

  ExpertBench bench(world.bench.group().shrink(), rank.stream(), kMiB);
  Router router(bench.group(), world.router.options());
  router.set_map(map, {rank.stream()});
  EXPECT_TRUE(bench.run(router, world.batch()));
}

RANK_TEST(ExpertAbsence, ALateRankIsATimeout) {
  NEEDS_RANKS(3);
  for (const bool in_combine : {false, true}) {
    Doomed world(rank, kExpertLayouts[in_combine ? 0 : 1], 4);
    ExpertCase batch = world.batch();
    batch.halves = in_combine;
    world.bench.prepare(world.router, batch);
    if (in_combine) world.bench.dispatch(0);
    world.bench.group().synchronize(rank.stream());
    rank.meet();
    if (!world.is_victim()) {
      world.bench.timeout = short_timeout(rank);
      const auto call = [&] { in_combine ? world.bench.combine(0) : world.bench.dispatch(0); };
      EXPECT_TRUE(blames(world.error_in(call), ErrorCode::timeout, world.victim, {"(router"}));
    }
    world.expect_canaries();
  }
}

REPEATED_RANK_TEST(ExpertAbsence, TheSurvivorsOfADeadRankCarryOn, 2) {
  NEEDS_RANKS(3);
  NEEDS_PROCESSES();
  Doomed world(rank, kExpertLayouts[rank.round()], rank.round());
  ExpertCase batch = world.batch();
  batch.halves = rank.round() == 1;
  world.bench.prepare(world.router, batch);
  world.bench.dispatch(0);
  world.bench.group().synchronize(rank.stream());
  rank.meet();
  if (world.is_victim()) {
    rank.expect_death();
    static_cast<void>(std::raise(SIGKILL));
  }
  EXPECT_TRUE(blames(world.error_in([&] { world.bench.combine(0); }), ErrorCode::peer_lost,
                     world.victim, {"combine"}));
  carry_on(rank, world);
}

}  // namespace
}  // namespace symmem::test
