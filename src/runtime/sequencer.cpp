#include <symmem/sequencer.hpp>

#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include <symmem/adapter.hpp>

#include "backend/capture_id.hpp"
#include "runtime/group.hpp"

namespace symmem {
namespace {

using backend::CaptureId;

/// Lets the work behind a group's failed GPU call run once the program knows of any group's fault.
class SharedWaiver final : public FaultListener {
 public:
  explicit SharedWaiver(Group group) : group_(std::move(group)) {}

  void note_told() override {
    const std::scoped_lock lock(mutex_);
    if (!captured_) {
      waiver_ = waive_hold(group_);
      waived_ = true;
    }
    if (const auto fault = group_.status()) group_.abort(fault->what());
  }

  /// A graph's replay relies on the group without saying so. Call `resume` after this.
  void note_capture() {
    const std::scoped_lock lock(mutex_);
    captured_ = true;
  }

  /// The program is about to rely on the group again. Look for a fault after this, not before.
  /// Returns whether the hold was waived.
  bool resume() {
    if (!waived_) return false;
    const std::scoped_lock lock(mutex_);
    waiver_.reset();
    waived_ = false;
    return true;
  }

 private:
  Group group_;
  std::atomic<bool> waived_ = false;

  std::mutex mutex_;  // Guards the rest.
  std::shared_ptr<void> waiver_;
  bool captured_ = false;
};

/// The last call of a sequence.
struct LastCall {
  StreamView stream;
  CaptureId capture;
  bool has_event;  // Otherwise `follow_calls` finds its end.
};

struct CallSequence {
  Event end;
  std::optional<LastCall> last = {};
};

}  // namespace

class Sequencer::State {
 public:
  explicit State(Group group) : group_(std::move(group)) {
    if (on_gpu_) listen_for_faults(waiver_);
  }

  void in_order(StreamView stream, Launcher launcher, const std::function<void()>& launch) {
    if (!on_gpu_) {
      launch();
      return;
    }
    runtime::Group::of(group_).require_own_process();
    const std::scoped_lock lock(calling_);
    const CaptureId capture = note_stream(stream);
    if (waiver_->resume()) require_healthy();

    CallSequence& sequence = capture != 0 ? captured_ : eager_;
    follow(sequence, stream, capture);
    launch();
    const bool needs_event = capture != 0 || launcher == Launcher::caller;
    if (needs_event) sequence.end.record(stream);
    sequence.last = {stream, capture, needs_event};
  }

  CaptureId note_stream(StreamView stream) {
    if (!on_gpu_) return 0;
    const CaptureId capture = backend::capture_id(runtime::Group::of(group_).device(), stream);
    if (capture != 0) waiver_->note_capture();
    return capture;
  }

  void require_healthy() const {
    runtime::Group::of(group_).require_own_process();
    waiver_->resume();
    if (const auto fault = group_.status()) throw Error(*fault);
  }

 private:
  void follow(const CallSequence& sequence, StreamView stream, CaptureId capture) {
    const std::optional<LastCall>& last = sequence.last;
    if (!last || last->stream.native() == stream.native() || last->capture != capture) return;
    if (last->has_event) {
      group_.device().borrow_stream(stream).wait(sequence.end);
    } else {
      follow_calls(group_, stream);
    }
  }

  Group group_;
  bool on_gpu_ = group_.device().kind() != DeviceKind::cpu;
  std::shared_ptr<SharedWaiver> waiver_ = std::make_shared<SharedWaiver>(group_);

  std::mutex calling_;
  // Two sequences, so that a capture between two eager calls does not undo their order.
  CallSequence eager_{group_.device().create_event()};
  CallSequence captured_{group_.device().create_event()};
};

Sequencer::Sequencer(Group group) : state_(std::make_shared<State>(std::move(group))) {}

void Sequencer::in_order(StreamView stream, Launcher launcher,
                         const std::function<void()>& launch) {
  state_->in_order(stream, launcher, launch);
}

void Sequencer::note_launch(StreamView stream) {
  state_->note_stream(stream);
  state_->require_healthy();
}

void Sequencer::require_healthy() const { state_->require_healthy(); }

}  // namespace symmem
