// Where symmem's kernels are unproven, a group forms only once they have given known answers.
//
// The calls run on a second group of the same ranks, so that they leave no trace in the first
// one's statistics or epochs, and a kernel that times out is an error of set-up like any other.
#include <algorithm>
#include <chrono>
#include <mutex>
#include <optional>
#include <set>
#include <tuple>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "os/fork.hpp"
#include "runtime/group.hpp"
#include "runtime/self_test/known_answers.hpp"

namespace symmem {
namespace self_test {
namespace {

/// Ranks meet on the host before each call, so one that waits this long will not end.
constexpr Timeout kTrialTimeout = std::chrono::seconds(30);

/// What has passed in this process. A group of one proves nothing of the ways between ranks.
class Passes {
 public:
  using Key = std::tuple<const backend::Device*, Topology, bool /*has_peers*/>;

  bool contains(const Key& key) {
    const std::scoped_lock lock(mutex_);
    return keys_.contains(key);
  }

  void insert(const Key& key) {
    const std::scoped_lock lock(mutex_);
    keys_.insert(key);
  }

 private:
  std::mutex mutex_;
  std::set<Key> keys_;
};

void configure_trial(runtime::GroupConfig& config) {
  config.whole.emplace();  // As a part of another group, it has no status page of its own.
  Settings& settings = config.settings;
  settings.self_test = false;
  settings.calls = Calls::all;
  settings.timeout = kTrialTimeout;
  settings.drain = Drain::at_once;
  settings.multicast = false;
  settings.log = LogLevel::off;
  settings.trace_path.reset();
  settings.trace_events = 0;
}

}  // namespace

void check(Trial& trial, bootstrap::Team& team, std::span<const KnownAnswer> answers) {
  for (const KnownAnswer& answer : answers) {
    team.agree("self-test", [&] {
      try {
        trial.begin(answer.symmetric);
        answer.run(trial);
      } catch (const Error& error) {
        fail(error.code(), "symmem does not work on ", trial.group.device().properties().name,
             ": on rank ", trial.rank, ", ", answer.name, " failed its self-test: ", error.what());
      }
    });
  }
}

}  // namespace self_test

void runtime::Group::run_self_test() {
  const bool wanted = settings().self_test.value_or(device().needs_self_test());
  // Such a group cannot make another without the caller's all-gather.
  if (!wanted || team().spans_machines()) return;

  auto& passes = os::per_process<self_test::Passes>();
  const self_test::Passes::Key key{&device(), parts_->membership.engine->target().topology,
                                   size() > 1};
  const std::vector<bool> passed =
      team().gather_values("self-test", [&] { return passes.contains(key); });
  if (std::ranges::count(passed, false) == 0) return;

  const symmem::Group twin = publish(split_as(0, rank(), self_test::configure_trial));
  std::optional<self_test::Trial> trial;
  team().agree("self-test", [&] { trial.emplace(twin); });
  const std::vector<self_test::KnownAnswer> answers = self_test::known_answers(twin);
  self_test::check(*trial, team(), answers);
  passes.insert(key);
  if (rank() == 0) {
    log(settings(), LogLevel::setup, member(), ": the self-test's ", answers.size(),
        " known answers are right");
  }
}

}  // namespace symmem
