// CUDA tensors. Every call is queued from the caller's thread: on its stream or, to run beside it,
// on a side stream. The collectives have one, and so has each direction of each peer. A call waits
// only for work that was queued before it, so streams that share a hardware queue run in the
// program's order.
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "c10d/awaited_receives.hpp"
#include "c10d/communicator.hpp"
#include "c10d/cuda_work.hpp"
#include "c10d/hold.hpp"
#include "c10d/messages.hpp"
#include "c10d/pool.hpp"
#include "c10d/postings.hpp"
#include "c10d/profiler.hpp"
#include "c10d/sequence.hpp"
#include "deadline.hpp"

namespace symmem::pytorch::distributed {
namespace {

/// Whether `fault` is of a kind that a kernel finds, and no caller's own mistake.
bool is_found_by_kernels(const Error& fault) {
  return fault.code() == ErrorCode::mismatch || fault.code() == ErrorCode::timeout ||
         fault.code() == ErrorCode::peer_lost;
}

class CudaCommunicator final : public Communicator {
 public:
  CudaCommunicator(Groups groups, c10::Device device)
      : Communicator(std::move(groups), device),
        sends_(groups_.messages.size()),
        receives_(groups_.messages.size()) {}

  // Starts every message's deadline, since a work that outlives the communicator cannot.
  ~CudaCommunicator() override {
    outcome_of([&] { postings_->await_all(); });
  }

  WorkHandle run(const Collective& collective, Timeout timeout) override {
    c10::intrusive_ptr<QueuedWork> work;
    queue(collective.type, groups_.collectives, [&] {
      check(collective);
      const c10::Stream stream = cuda_.getStream(device_);
      const Capture capture = note_capture(stream);
      collectives_.join(stream, capture);
      if (collective.label.recorded && capture == 0) {
        work = c10::make_intrusive<QueuedWork>(collective.type, collective.label, stream,
                                               /*captured=*/false, hold_, &Groups::collectives);
      }
      perform(collective, stream, timeout);
      if (work) work->mark_end(stream);
      // Marked now: the next call must not wait for whatever else this stream is given meanwhile.
      collectives_.extend(stream, capture);
    });
    return work;
  }

  WorkHandle start(Collective collective, Timeout timeout) override {
    c10::intrusive_ptr<CudaWork> work;
    queue(collective.type, groups_.collectives, [&] {
      check(collective);
      const auto launch = [&](c10::Stream side, bool captured) {
        work = c10::make_intrusive<CudaWork>(collective.outputs, collective.type, collective.label,
                                             side, captured, hold_, &Groups::collectives);
        perform(collective, side, timeout);
        work->mark_end(side);
      };
      beside({&collectives_}, collective.inputs, collective.outputs, launch);
    });
    return work;
  }

  WorkHandle transfer(Messages messages, Timeout timeout, const Label& label) override {
    c10::intrusive_ptr<CudaWork> work;
    const c10d::OpType type = type_of(messages);
    queue(type, groups_.messages, [&] {
      const Tensors tensors = tensors_of(messages);
      const ProfilerRange range(label.title, tensors);
      beside(sequences_of(messages), {}, tensors, [&](c10::Stream side, bool captured) {
        // Nobody waits for a replay through its work, and its event could not be queried.
        const auto posting = captured ? nullptr : postings_->add(messages);
        work = c10::make_intrusive<CudaWork>(tensors, type, label, side, captured, hold_,
                                             &Groups::messages);
        send_recv(groups_.messages, messages, {view_of(side), timeout},
                  posting ? posting->ticket : 0);
        work->mark_end(side);
        if (!posting) return;
        work->set_posting(postings_, posting);
        if (std::ranges::count(messages, Message::receive, &Message::direction) != 0) {
          track_receive(*work, side, posting->ticket);
        }
      });
    });
    return work;
  }

  // The kernels have deadlines of their own.
  void flush(Timeout /*timeout*/) override {
    const auto tell_if_failed = [&] {
      if (const auto fault = status(); fault && !hold_->is_released()) hold_->tell(*fault);
    };
    const std::scoped_lock lock(calling_);
    postings_->await_sends();
    for (; !only_open_receives_remain(); std::this_thread::sleep_for(kGpuPause)) tell_if_failed();
    if (!captured_) return;
    tell_if_failed();  // Replays may be on any stream.
    if (are_done(receives_)) groups_.collectives.device().synchronize();
  }

  void drain(Timeout timeout) override {
    postings_->await_all();
    const auto receives_are_done = [&] {
      const std::scoped_lock lock(calling_);
      return are_done(receives_);
    };
    for (; !receives_are_done(); std::this_thread::sleep_for(kGpuPause)) {
      if (const auto fault = status()) hold_->tell(*fault);
    }
    flush(timeout);
  }

  // This throws nothing, so the program is told of no fault. A failed call that it relies on must
  // therefore stay held.
  void settle() override {
    const std::scoped_lock lock(calling_);
    postings_->await_sends();
    if (!receives_end_soon()) withdraw_open_receives();
    postings_->await_all();
  }

  void note_told() override {
    if (!captured_) hold_->waive();  // A graph's replay relies on the groups without saying so.
    if (const auto fault = status()) hold_->release(fault->what());
  }

  void abort(std::string_view reason) override { hold_->release(reason); }

 private:
  /// Runs `step`, which makes a call on `group`, and releases the hold if it throws.
  void queue(c10d::OpType type, const Group& group, c10::function_ref<void()> step) {
    const std::scoped_lock lock(calling_);
    hold_->resume();
    // Raises the other group's fault. `step` raises that of `group`, after checking its arguments.
    if (const auto fault = status(); fault && !group.status()) hold_->tell(*fault);
    try {
      groups_.attempt(type, step);
    } catch (...) {
      hold_->release("a call has failed");
      // The work behind an earlier failure now runs, so a mistake in this call must not hide it.
      if (const auto fault = status(); fault && is_found_by_kernels(*fault)) throw_fault(*fault);
      throw;
    }
  }

  Capture note_capture(c10::Stream stream) {
    const Capture capture = capture_of(stream);
    if (capture != 0) captured_ = true;
    return capture;
  }

  static StreamView view_of(c10::Stream stream) {
    return static_cast<NativeStream>(stream.native_handle());
  }

  void perform(const Collective& collective, c10::Stream stream, Timeout timeout) {
    const ProfilerRange range(collective.label.title, collective.operands());
    collective.body(
        {groups_.collectives, collective.inputs, collective.outputs, view_of(stream), timeout});
  }

  std::vector<Sequence*> sequences_of(const Messages& messages) {
    std::vector<Sequence*> sequences;
    for (const Message& message : messages) {
      Sequence* sequence = &(message.direction == Message::send ? sends_ : receives_)[message.peer];
      if (std::ranges::find(sequences, sequence) == sequences.end()) sequences.push_back(sequence);
    }
    return sequences;
  }

  /// Runs `launch` with a side stream current, behind the caller's stream and each of `sequences`.
  void beside(const std::vector<Sequence*>& sequences, const Tensors& inputs,
              const Tensors& outputs, c10::function_ref<void(c10::Stream, bool captured)> launch) {
    const c10::Stream caller = cuda_.getStream(device_);
    const c10::Stream side = sequences.front()->side_stream(device_);
    const Capture capture = note_capture(caller);
    ready_.record(caller);
    ready_.block(side);
    for (Sequence* sequence : sequences) sequence->join(side, capture);

    // The allocator must not reuse a tensor's memory before the side stream is done with it.
    for (const Tensors* tensors : {&inputs, &outputs}) {
      for (const at::Tensor& tensor : *tensors) {
        cuda_.recordDataPtrOnStream(tensor.storage().data_ptr(), side);
        Pool::record_stream(tensor, side);
      }
    }
    const c10::StreamGuard on_side(side);
    launch(side, capture != 0);
    for (Sequence* sequence : sequences) sequence->extend(side, capture);
  }

  void track_receive(CudaWork& work, c10::Stream side, std::uint64_t ticket) {
    work.on_use(
        [awaited = awaited_, side, ticket](const auto& done) { awaited->add(side, ticket, done); });
  }

  /// Waits for the receives, but briefly: they may be queued behind another group's open receives.
  bool receives_end_soon() {
    for (Deadline deadline(kGrace); !are_done(receives_); std::this_thread::sleep_for(kGpuPause)) {
      if (deadline.has_passed()) return false;
    }
    return true;
  }

  void withdraw_open_receives() {
    std::vector<int> peers;
    for (int peer = 0; peer < std::ssize(receives_); ++peer) {
      if (!receives_[peer].is_done()) peers.push_back(peer);
    }
    postings_->withdraw(peers);
    if (!only_open_receives_remain()) return;
    // Nothing that the program relies on is held by now.
    if (const auto fault = groups_.messages.status()) groups_.messages.abort(fault->what());
    receives_end_soon();  // The process should not end in mid-kernel.
  }

  static bool are_done(std::vector<Sequence>& sequences) {
    return std::ranges::all_of(sequences, &Sequence::is_done);
  }

  bool only_open_receives_remain() {
    return collectives_.is_done() && are_done(sends_) && awaited_->are_done();
  }

  c10::impl::VirtualGuardImpl cuda_{c10::kCUDA};
  std::shared_ptr<Hold> hold_ = Hold::make(groups_);
  std::shared_ptr<AwaitedReceives> awaited_ = std::make_shared<AwaitedReceives>();
  std::shared_ptr<Postings> postings_ = std::make_shared<Postings>(hold_);
  std::atomic<bool> captured_ = false;

  std::mutex calling_;  // Guards the rest.
  c10::Event ready_{c10::kCUDA};
  Sequence collectives_;
  std::vector<Sequence> sends_;
  std::vector<Sequence> receives_;
};

}  // namespace

std::shared_ptr<Communicator> make_cuda_communicator(Groups groups, c10::Device device) {
  return std::make_shared<CudaCommunicator>(std::move(groups), device);
}

}  // namespace symmem::pytorch::distributed
