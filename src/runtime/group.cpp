// A group's life, and its faults.
#include "runtime/group.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/progress.hpp"
#include "os/exit.hpp"
#include "plan/user_names.hpp"
#include "runtime/publication.hpp"
#include "runtime/scratch_set.hpp"

namespace symmem {
namespace runtime {
namespace {

/// Polling must end before CUDA's own exit handlers run, and they may be younger than the first
/// group. So the first group of each kind registers a handler.
void watch_for_exit(DeviceKind kind) {
  struct Registered {
    std::atomic_flag host;
    std::atomic_flag gpu;
  };
  auto& [host, gpu] = os::per_process<Registered>();
  if (!(kind == DeviceKind::cpu ? host : gpu).test_and_set()) os::watch_for_exit();
}

/// What dropping the last copy of a public `Group` does. A forked child has no business with any
/// part of it, and during `exit` other threads may still be in its calls.
void drop(std::shared_ptr<Group> group) noexcept {
  if (!group->inherited()) {
    if (!os::is_exiting()) return;
    group->watcher().log_fault();
    group->watcher().cancel_callbacks();
  }
  os::abandon(std::move(group));
}

}  // namespace

std::chrono::nanoseconds checked_timeout(Timeout timeout) {
  constexpr Timeout kLongest = std::chrono::years(100);
  require(timeout.count() > 0, "a timeout must be positive");
  return std::max(std::chrono::round<std::chrono::nanoseconds>(std::min(timeout, kLongest)),
                  std::chrono::nanoseconds(1));
}

Group::Parts::Parts(GroupConfig resolved, bootstrap::Connection joined)
    : config(std::move(resolved)), connection(std::move(joined)) {
  try {
    const bootstrap::Member& member = connection.health->member();
    recorder =
        std::make_unique<status::Recorder>(member.rank, member.size, config.settings.trace_events);
    connection.health->show_waits_in(*recorder);
  } catch (const Error&) {
    if (!config.error) config.error = std::current_exception();  // So that peers get it too.
  }
}

std::shared_ptr<Group> Group::form(const GroupConfig& config, int rank, int size,
                                   const bootstrap::Endpoint& endpoint) {
  const bootstrap::Member member = config.member(rank, size);
  try {
    return std::make_shared<Group>(config, bootstrap::join(member, endpoint));
  } catch (const Error&) {
    config.rethrow_error();
    throw;
  }
}

Group::Group(GroupConfig config, bootstrap::Connection connection)
    : parts_(std::make_shared<Parts>(std::move(config), std::move(connection))),
      health_(*parts_->connection.health),
      scratch_(std::make_shared<ScratchSet>()) {
  parts_->config.check_consistent(team(), member());
  health_.set_processes(team().gather_values("naming processes", os::ProcessName::here));
  if (!parts_->config.whole) parts_->trace = publish_status(*this, team(), std::nullopt);
  parts_->membership = device().join(team(), health_, settings(), recorder());
  scratch_->add(parts_->membership.engine->workspace());
  log_fallback(settings());
  use(*parts_->membership.engine);  // A fault during the self-test drains it.
  run_self_test();
  // The threads that form a group within one process do so on others' behalf.
  if (parts_->connection.reach != bootstrap::Reach::process) health_.call_order().note_caller();
  start();
  log(settings(), LogLevel::setup, member(), ": joined on ",
      device().kind() == DeviceKind::cpu ? "cpu" : concat("cuda:", device().ordinal()), ", with ",
      parts_->connection.reach, "; timeout ", describe_duration(timeout()));
}

Group::Group(GroupConfig config, const bootstrap::Member& member, const Group& island)
    : parts_(std::make_shared<Parts>(std::move(config), join_alone(member))),
      health_(*parts_->connection.health),
      buffers_(island.buffers_),
      scratch_(island.scratch_) {
  parts_->config.rethrow_error();
  parts_->trace = publish_status(*this, island.team(), island.parts_->config.whole);
}

void Group::start() {
  watch_for_exit(device().kind());
  watcher().start_polling(
      [&engine = engine(), &order = health_.call_order(), &recorder = recorder()] {
        recorder.refresh();
        engine.poll();
        order.publish(engine.may_replay());
      });
}

void Group::stop() noexcept {
  watcher().cancel_callbacks();
  departure_.reset();
}

Group::~Group() {
  if (!parts_->membership.engine) return;  // No work is queued in its name.
  watcher().cancel_callbacks();
  device().retire_behind(engine().handle(), std::move(departure_));
  device().retire(std::move(parts_));
}

void Group::log_fallback(const Settings& settings) const {
  if (!parts_->membership.fell_back || rank() != 0) return;
  log(settings, LogLevel::fault, member(), ": warning: falling back to host memory, since ",
      parts_->membership.topology_reason, ". Check the machine's ACS and IOMMU settings, or set ",
      "SYMMEM_PEER_ACCESS=off to use host memory without this warning");
}

std::vector<int> Group::island() const {
  std::vector<int> ranks(size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

void Group::agree(std::string_view call, const std::function<void()>& step) {
  const SetUpCall set_up(*this);
  team().agree(call, step);
}

bool Group::is_suspended() const noexcept { return scratch_->is_suspended(); }

void Group::require_active() const {
  require_healthy();
  require(!is_suspended(), "the group is suspended; call resume first");
}

void Group::admit(const backend::Call& call) {
  require_active();
  if (is_collective(call.signature.operation)) {
    health_.call_order().note_collective(call.signature);
    last_kernel_.store(call.signature.kernel, std::memory_order_relaxed);
  }
  if (settings().log >= LogLevel::call) [[unlikely]] {
    write_log(concat(name(), ", rank ", rank(), ": ", describe(call.signature)));
  }
}

std::string_view Group::last_kernel() const noexcept {
  const plan::KernelId kernel = last_kernel_.load(std::memory_order_relaxed);
  if (kernel != plan::KernelId::none) return to_string(kernel);
  return plan::user_name(last_user_collective_.load(std::memory_order_relaxed));
}

void Group::fail_with(const bootstrap::Fault& fault) const {
  engine().poll();  // A fault that a kernel has met came first.
  health_.fail(fault);
  engine().poll();  // Passes it on before this rank can leave.
  tell();
}

void Group::tell() const {
  if (settings().drain != Drain::on_abort) drain();
}

void Group::drain() const {
  engine().hold()->release();
  engine().poll();
}

void Group::throw_fault() const {
  tell();
  throw Error(*health_.error());
}

}  // namespace runtime

Group::Group(std::shared_ptr<runtime::Group> group) {
  runtime::Group* plain = group.get();
  group_ = {plain, [owner = std::move(group)](runtime::Group*) mutable {
              runtime::drop(std::move(owner));
            }};
}

int Group::rank() const noexcept { return group_->rank(); }
int Group::size() const noexcept { return group_->size(); }
Device Group::device() const noexcept { return Device(group_->device()); }
const std::string& Group::name() const noexcept { return group_->name(); }
const std::string& Group::description() const noexcept { return group_->member().description; }
std::vector<int> Group::island() const { return group_->island(); }
std::string_view Group::last_kernel() const noexcept { return group_->last_kernel(); }

std::vector<int> Group::global_ranks() const {
  std::vector<int> ranks(size());
  for (int rank = 0; rank < size(); ++rank) ranks[rank] = group_->member().names.global_rank(rank);
  return ranks;
}

Statistics Group::statistics() const { return runtime::Group::of(*this).recorder().statistics(); }

void Group::synchronize(StreamView stream) {
  backend::Engine& engine = runtime::Group::of(*this).engine();
  const auto check = [&] {
    engine.poll();
    if (group_->health().failed()) group_->drain();
    group_->require_healthy();
  };
  // The listener may have ended the group's hold, so its fault comes before whatever `wait` throws.
  const auto wait_and_check = [&](const auto& wait) {
    try {
      const backend::Hold::Listener listener(*engine.hold());
      wait();
    } catch (const Error&) {
      check();
      throw;
    }
    check();
  };
  wait_and_check([&] { progress::synchronize(*group_->device().borrow_stream(stream)); });
  if (group_->is_suspended()) return;
  wait_and_check([&] {
    engine.catch_up({{.operation = plan::Operation::synchronize}, stream, group_->timeout()});
  });
}

std::optional<Error> Group::status() const {
  if (group_->inherited()) return runtime::Group::fork_error();
  group_->engine().poll();
  std::optional<Error> fault = group_->health().error();
  if (fault) group_->tell();
  return fault;
}

bool Group::has_left(int rank) const {
  require(rank >= 0 && rank < size(), "has_left: ", rank, " is not a rank of this group of ",
          size());
  return runtime::Group::of(*this).has_left(rank);
}

void Group::abort(std::string_view reason) {
  group_->require_own_process();
  group_->engine().poll();  // A fault that a kernel has met came first.
  group_->health().fail(
      {ErrorCode::aborted, reason.empty() ? "abort was called" : concat("abort: ", reason)});
  group_->drain();
}

void Group::on_fault(std::function<void(const Error&)> callback) {
  require(static_cast<bool>(callback), "on_fault: the callback is empty");
  group_->require_own_process();
  if (group_->settings().drain == Drain::on_abort) {
    group_->watcher().on_fault(std::move(callback));
    return;
  }
  // The callback has its say before the held work runs.
  group_->watcher().on_fault(
      [hold = group_->engine().hold(), callback = std::move(callback)](const Error& fault) {
        try {
          callback(fault);
        } catch (...) {
          hold->release();
          throw;
        }
        hold->release();
      });
}

}  // namespace symmem
