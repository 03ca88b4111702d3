#include "workload/expert_bench.hpp"

#include <algorithm>
#include <utility>

#include "harness/suite.hpp"
#include "workload/crowding.hpp"
#include "workload/stage_experts.hpp"

namespace symmem::test {
namespace {

Span<std::byte> as_storage(const Operand& operand) { return {operand.data, operand.count, false}; }

/// More than any one case of the router's takes from an arena.
std::size_t most_bytes(const Router& router, int ranks) {
  const RouterOptions& options = router.options();
  const std::size_t rows =
      (ranks * options.top_k + 1) * options.max_tokens + options.local_experts * options.alignment;
  const std::size_t row = 6 * options.hidden + options.hidden * size_of(options.type) +
                          options.scale_bytes + 20 * static_cast<std::size_t>(options.top_k);
  return rows * row + 2 * router.route_bytes(options.max_tokens) + 20 * Arena::kOverhead;
}

}  // namespace

ExpertBench::ExpertBench(Group group, Stream stream, std::size_t capacity)
    : group_(std::move(group)),
      stream_(std::move(stream)),
      capacity_(capacity),
      arena_(group_, capacity),
      tame_(group_.size(), tame_values(suite_seed())),
      wild_(group_.size(), varied_values(suite_seed())) {}

testing::AssertionResult ExpertBench::run(Router& router, std::span<const ExpertCase> cases) {
  const std::size_t at_once =
      std::clamp<std::size_t>(capacity_ / most_bytes(router, group_.size()), 1, 6);
  for (std::size_t first = 0; first < cases.size(); first += at_once) {
    prepare(router, cases.subspan(first, std::min(at_once, cases.size() - first)));
    const std::shared_ptr<void> crowded = crowd_as_asked(group_.device());
    issue_all();
    if (testing::AssertionResult result = check(); !result) return result;
  }
  return testing::AssertionSuccess();
}

void ExpertBench::clear() {
  arena_.clear();
  trials_.clear();
}

void ExpertBench::add(Router& router, const ExpertCase& batch, const ExpertMap& map) {
  // Tame integers would be nearly all the same.
  const bool wild = batch.quantization == Quantization::none &&
                    (batch.wild || is_integer(batch.type) ||
                     (batch.scale_length != 0 && is_integer(batch.scale_type)));
  trials_.push_back(stage_experts(batch, router, map, group_.rank(), arena_, wild ? wild_ : tame_,
                                  trials_.size()));
}

void ExpertBench::prepare(Router& router, std::span<const ExpertCase> cases) {
  clear();
  for (const ExpertCase& batch : cases) add(router, batch);
  upload();
}

void ExpertBench::dispatch(std::size_t number) {
  ExpertTrial& trial = trials_[number];
  const ExpertCase& batch = trial.batch;
  Router& router = *trial.router;
  if (before_each) before_each();
  const bool is_new = !trial.route;
  Route& route =
      !is_new ? *trial.route
              : trial.route.emplace(batch.storage == Storage::pooled
                                        ? router.route(trial.ids)
                                        : router.route(trial.ids, as_storage(trial.storage)));
  const auto read_counts = [&] {
    group_.device().copy(trial.counts.data, route.counts().data(), route.counts().size_bytes(),
                         stream_);
    group_.device().copy(trial.offsets.data, route.offsets().data(), route.offsets().size_bytes(),
                         stream_);
  };
  if (is_new && batch.resolves_first) {
    router.resolve(route, {stream_, timeout});
    read_counts();
  }

  const DispatchOptions options{batch.length, batch.scale_length,   batch.quantization, stream_,
                                timeout,      batch.dispatch_kernel};
  if (batch.halves) {
    router.send_dispatch(route, trial.dispatch, options);
    receive(router);
  } else {
    router.dispatch(route, trial.dispatch, options);
  }
  if (!batch.resolves_first) read_counts();

  if (is_new && batch.storage == Storage::copied) {
    group_.device().copy(trial.storage_copy.data, trial.storage.data, trial.storage.count, stream_);
    group_.device().fill(trial.storage.data, 0xEE, trial.storage.count, stream_);
    route = router.resolved_route(route.tokens(), as_storage(trial.storage_copy));
  }
}

void ExpertBench::combine(std::size_t number) {
  ExpertTrial& trial = trials_[number];
  const Route route = std::exchange(trial.route, std::nullopt).value();
  const CombineOptions options{trial.batch.length, stream_, timeout, trial.batch.combine_kernel};
  if (before_each) before_each();
  if (trial.batch.halves) {
    trial.router->send_combine(route, trial.combine, options);
    receive(*trial.router);
  } else {
    trial.router->combine(route, trial.combine, options);
  }
}

void ExpertBench::receive(Router& router) {
  if (between_halves) between_halves();
  router.receive({stream_, timeout});
}

void ExpertBench::issue_all() {
  for (std::size_t number = 0; number < trials_.size(); ++number) {
    dispatch(number);
    combine(number);
  }
}

testing::AssertionResult ExpertBench::check() {
  group_.synchronize(stream_);
  return check_memory(Arena::Scope::everything);
}

testing::AssertionResult ExpertBench::check_canaries() {
  stream_.synchronize();
  return check_memory(Arena::Scope::canaries);
}

testing::AssertionResult ExpertBench::check_memory(Arena::Scope scope) {
  const auto finding = arena_.check(stream_, scope);
  if (!finding) return testing::AssertionSuccess();
  const ExpertTrial& trial = trials_[finding->owner];
  return testing::AssertionFailure()
         << to_string(trial.router->options()) << ": " << to_string(trial.batch) << ", case "
         << finding->owner << " of its batch, on rank " << group_.rank() << " of " << group_.size()
         << ": " << finding->text;
}

}  // namespace symmem::test
