#include "workload/bench.hpp"

#include <algorithm>

#include "harness/suite.hpp"
#include "workload/crowding.hpp"

namespace symmem::test {
namespace {

constexpr std::uint8_t kScribble = 0x3C;

bool is_right_algorithm(const Case& call, Algorithm ran) {
  if (call.algorithm != Algorithm::automatic) return ran == call.algorithm;
  if (!call.kernel.empty()) return true;
  return std::ranges::count(algorithms_for(call.kind, DeviceKind::cpu), ran) != 0;
}

/// The kernel is the forced one, if any, and the group lists it with the algorithm that ran.
bool is_right_kernel(const Group& group, const Case& call, Algorithm ran, std::string_view kernel) {
  if (!is_collective(call.kind)) return true;
  if (!call.kernel.empty() && kernel != call.kernel) return false;
  return std::ranges::any_of(kernels_for(call.kind, group), [&](const KernelInfo& listed) {
    return listed.name == kernel && listed.algorithm == ran;
  });
}

}  // namespace

Bench::Bench(Group group, Stream stream, std::size_t capacity)
    : group_(std::move(group)),
      stream_(std::move(stream)),
      arena_(group_, capacity),
      data_(group_.size(), varied_values(suite_seed())),
      norm_data_(group_.size(), tame_values(suite_seed())) {}

testing::AssertionResult Bench::run(std::span<const Case> cases,
                                    const std::function<void()>& before_each) {
  while (!cases.empty()) {
    clear();
    do {
      add(cases.front());
      cases = cases.subspan(1);
    } while (!cases.empty() && fits(cases.front()));
    upload();
    const std::shared_ptr<void> crowded = crowd_as_asked(group_.device());
    issue_all(before_each);
    if (testing::AssertionResult result = check(); !result) return result;
  }
  return testing::AssertionSuccess();
}

void Bench::clear() {
  arena_.clear();
  trials_.clear();
}

bool Bench::fits(const Case& call) const {
  return trials_.size() < kMaxBatchCases && Stage::footprint(call, group_.size()) <= arena_.room();
}

void Bench::add(const Case& call) {
  Data& data = call.kind == Kind::all_reduce_rms_norm ? norm_data_ : data_;
  Staged staged = Stage(call, trials_.size(), group_, arena_, data).build();
  if (!call.scribble) staged.input = {};
  std::fill_n(staged.input.expected, staged.input.bytes(), std::byte{kScribble});
  trials_.push_back({call, std::move(staged)});
}

void Bench::prepare(std::span<const Case> cases) {
  clear();
  for (const Case& call : cases) add(call);
  upload();
}

void Bench::issue(std::size_t number, const CallOptions& how) {
  Trial& trial = trials_[number];
  trial.ran = trial.staged.call(group_, how);
  if (is_collective(trial.call.kind)) trial.kernel = group_.last_kernel();
  if (const Operand& input = trial.staged.input; input.count != 0) {
    group_.device().fill(input.data, kScribble, input.bytes(), how.stream);
  }
}

void Bench::issue_all(const std::function<void()>& before_each) {
  for (std::size_t number = 0; number < trials_.size(); ++number) {
    if (before_each) before_each();
    issue(number);
  }
}

testing::AssertionResult Bench::check() {
  group_.synchronize(stream_);
  for (const auto& [call, staged, ran, kernel] : trials_) {
    if (ran != Algorithm::automatic &&
        (!is_right_algorithm(call, ran) || !is_right_kernel(group_, call, ran, kernel))) {
      return testing::AssertionFailure()
             << to_string(call) << " ran as " << to_string(ran) << ", with the kernel " << kernel;
    }
  }
  return check_memory(Arena::Scope::everything);
}

testing::AssertionResult Bench::check_canaries() {
  stream_.synchronize();
  return check_memory(Arena::Scope::canaries);
}

testing::AssertionResult Bench::check_memory(Arena::Scope scope) {
  if (const auto finding = arena_.check(stream_, scope)) {
    return testing::AssertionFailure()
           << to_string(trials_[finding->owner].call) << ", case " << finding->owner
           << " of its batch, on rank " << group_.rank() << " of " << group_.size() << ": "
           << finding->text;
  }
  return testing::AssertionSuccess();
}

std::span<const std::byte> Bench::result(std::size_t number) const {
  const Operand& operand = trials_[number].staged.result;
  return {operand.expected, operand.bytes()};
}

}  // namespace symmem::test
