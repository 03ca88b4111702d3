// The scopes in which a group's captured calls get to use ordinary memory in place.
#include <symmem/capture.hpp>

#include <chrono>
#include <cstdint>
#include <future>
#include <limits>
#include <thread>
#include <utility>

#include "backend/captured_operands.hpp"
#include "base/checked.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"
#include "os/exit.hpp"
#include "os/thread.hpp"
#include "runtime/group.hpp"

namespace symmem {
namespace runtime {
namespace {

/// How long an exception is held up for peers that may be about to leave their scopes too.
constexpr std::chrono::seconds kPatience{5};

}  // namespace

void Group::enter_capture_scope() {
  auto* graphs = dynamic_cast<backend::GraphMapper*>(parts_->membership.mapper.get());
  const std::scoped_lock lock(capture_mutex_);
  // Whether two threads' scopes overlap, and so how often a rank meets its peers, would be chance.
  require(capture_scopes_ == 0 || capture_thread_ == std::this_thread::get_id(),
          "another thread has a capture scope open on this group; one scope covers the captures "
          "of all threads");
  capture_thread_ = std::this_thread::get_id();
  if (capture_scopes_++ == 0 && graphs != nullptr && !engine().handle().internal.over_pcie)
    captured_operands_ = &graphs->captured_operands();
}

backend::CapturedOperands* Group::leave_capture_scope() {
  const std::scoped_lock lock(capture_mutex_);
  return --capture_scopes_ == 0 ? captured_operands_.exchange(nullptr) : nullptr;
}

CaptureReport Group::end_capture_scope() {
  backend::CapturedOperands* operands = leave_capture_scope();
  if (operands == nullptr) return {};
  const SetUpCall set_up(*this);
  CaptureReport report = operands->share(team(), health_, engine().handle());
  log(settings(), LogLevel::setup, member(), ": a capture scope shares ", report.shared,
      " operands and stages ", report.staged, report.staged != 0 ? ": " : "", report.reason);
  return report;
}

// When all ranks meet the same exception, the group should survive it. When only this rank does,
// its peers may be waiting for it in a collective, and so never come.
void Group::abandon_capture_scope() {
  backend::CapturedOperands* operands = leave_capture_scope();
  if (operands == nullptr || health_.failed()) return;
  const auto give_up = [this] {
    health_.fail({ErrorCode::aborted, "a capture scope was left without being ended", rank()});
  };
  if (team().spans_machines()) {  // Nothing could interrupt the caller's all-gather.
    give_up();
    return;
  }

  const SetUpCall set_up(*this);
  std::promise<void> met;
  std::thread timer = os::start_thread("symmem-capture", [&, done = met.get_future().share()] {
    if (done.wait_for(kPatience) == std::future_status::timeout) give_up();
  });
  operands->abandon(team());
  met.set_value();
  timer.join();
}

}  // namespace runtime

CaptureScope::CaptureScope(Group group) : group_(std::move(group)) {
  runtime::Group::of(*group_).enter_capture_scope();
}

CaptureScope::CaptureScope(CaptureScope&& other) noexcept
    : group_(std::exchange(other.group_, std::nullopt)) {}

CaptureScope::~CaptureScope() {
  if (!group_ || os::is_exiting()) return;
  try {
    runtime::Group::of(*group_).abandon_capture_scope();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a forked child, or a fault.
  }
}

void CaptureScope::add_heap(const void* data, std::size_t bytes) {
  if (!group_) fail(ErrorCode::invalid_argument, "this capture scope has ended already");
  require(bytes <= std::numeric_limits<std::uintptr_t>::max() - address_of(data), "a heap of ",
          bytes, " bytes runs past the end of the address space");
  backend::CapturedOperands* operands = runtime::Group::of(*group_).captured_operands();
  if (operands != nullptr) operands->add_heap(data, bytes);
}

CaptureReport CaptureScope::end() {
  const std::optional<Group> group = std::exchange(group_, std::nullopt);
  if (!group) fail(ErrorCode::invalid_argument, "this capture scope has ended already");
  runtime::Group& owner = runtime::Group::of(*group);
  return owner.perform([&] { return owner.end_capture_scope(); });
}

}  // namespace symmem
