// CPU tensors, and CUDA tensors on several machines. Their calls block, so whatever may wait on its
// own has a worker: the collectives, and each direction of each peer.
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "c10d/communicator.hpp"
#include "c10d/handover.hpp"
#include "c10d/hold.hpp"
#include "c10d/host_messenger.hpp"
#include "c10d/host_work.hpp"
#include "c10d/inbox.hpp"
#include "c10d/message_work.hpp"
#include "c10d/messages.hpp"
#include "c10d/profiler.hpp"
#include "c10d/worker.hpp"
#include "convert.hpp"

namespace symmem::pytorch::distributed {
namespace {

class HostCommunicator final : public Communicator {
 public:
  HostCommunicator(Groups groups, c10::Device device, std::shared_ptr<Transport> transport)
      : Communicator(std::move(groups), device),
        messenger_(std::make_shared<HostMessenger>(groups_, std::move(transport))),
        inbox_(std::make_shared<Inbox>(messenger_)),
        links_(groups_.messages.size()) {
    if (device.is_cuda()) {
      // A call is over before anything is queued behind it, so there is nothing to hold back.
      hold_ = Hold::make(groups_);
      hold_->waive();
      const c10::impl::VirtualGuardImpl cuda(c10::kCUDA);
      collective_stream_ = cuda.getStreamFromGlobalPool(device, /*isHighPriority=*/true);
      message_stream_ = cuda.getStreamFromGlobalPool(device, /*isHighPriority=*/true);
    }
  }

  WorkHandle run(const Collective& collective, Timeout timeout) override {
    groups_.attempt(collective.type, [&] { check(collective); });
    const ProfilerRange range(collective.label.title, collective.operands());
    c10::intrusive_ptr<HostWork> work;
    worker_.run([&] {
      if (collective.label.recorded) {
        work = c10::make_intrusive<HostWork>(rank(), collective.type, collective.label, Tensors());
      }
      perform(groups_, collective, current_stream(device_), timeout);
      if (work) work->end_part();
    });
    return work;
  }

  WorkHandle start(Collective collective, Timeout timeout) override {
    groups_.attempt(collective.type, [&] { check(collective); });
    const auto work = c10::make_intrusive<HostWork>(rank(), collective.type, collective.label,
                                                    collective.outputs);
    auto task = [groups = groups_, collective = std::move(collective), timeout, work,
                 device = device_, profiler = current_profiler(),
                 handover = Handover(collective_stream_)](bool /*awaited*/) mutable {
      work->mark_start();
      work->end_part(outcome_of([&] {
        const ProfilerRange range(profiler, collective.label.title, collective.operands());
        handover.run([&] { perform(groups, collective, current_stream(device), timeout); });
      }));
    };
    // A future's callback may start a collective and wait for it, as DDP's hooks do. That one goes
    // ahead of the queue, as it does on a rank whose future was complete and ran the callback at
    // once.
    if (worker_.in_task()) {
      task(/*awaited=*/true);
    } else {
      work->offer(worker_.post(std::move(task)));
    }
    return work;
  }

  WorkHandle transfer(Messages messages, Timeout timeout, const Label& label) override {
    copy_overwritten_sends(messages);
    const auto work = c10::make_intrusive<MessageWork>(messages, label, messenger_, timeout);
    for (const Message& message : messages) {
      Worker::Ticket task = message.direction == Message::send ? start_send(message, work, timeout)
                                                               : start_recv(message, work, timeout);
      work->offer(std::move(task));
    }
    return work;
  }

  void flush(Timeout timeout) override {
    worker_.run([] {});
    Deadline deadline(timeout);
    for (Link& link : links_) stop(link.sender, deadline);
  }

  void settle() override {
    Deadline for_calls(kGrace);
    stop(worker_, for_calls);
    for (Link& link : links_) stop(link.sender, for_calls);
    messenger_->close();
    Deadline for_receives(kGrace);
    for (Link& link : links_) stop(link.receiver, for_receives);
    messenger_->reopen();  // Exit hooks that run later may still use the group.
  }

 private:
  struct Link {
    Worker sender;
    Worker receiver;
  };

  void stop(Worker& worker, Deadline& deadline) {
    if (worker.becomes_idle(deadline)) return;
    abort(c10::str(groups_.name_of(rank()), " left with a call unfinished"));
    worker.run([] {});
  }

  Worker::Ticket start_send(const Message& message, const c10::intrusive_ptr<MessageWork>& work,
                            Timeout timeout) {
    return links_[message.peer].sender.post(
        [messenger = messenger_, message = message, work, timeout,
         handover = Handover(message_stream_)](bool awaited) mutable {
          work->end_part(outcome_of([&] {
            messenger->groups().attempt(c10d::OpType::SEND, [&] {
              handover.run([&] { message.tensor = message.tensor.cpu(); });
              messenger->send(message, timeout, awaited);
            });
          }));
        });
  }

  Worker::Ticket start_recv(const Message& message, const c10::intrusive_ptr<MessageWork>& work,
                            Timeout timeout) {
    const std::uint64_t number =
        inbox_->post({message.tensor, message.peer, message.tag, work, Handover(message_stream_)});
    if (message.peer != Message::kAnyPeer) {
      return links_[message.peer].receiver.post(
          [inbox = inbox_, peer = message.peer, number, timeout](bool awaited) {
            inbox->collect(peer, number, timeout, awaited);
          });
    }
    for (const int peer : inbox_->claim_listeners()) {
      links_[peer].receiver.post(
          [inbox = inbox_, peer, timeout](bool /*awaited*/) { inbox->listen(peer, timeout); });
    }
    return {};
  }

  static void perform(Groups& groups, const Collective& collective, StreamView stream,
                      Timeout timeout) {
    groups.attempt(collective.type, [&] {
      collective.body({groups.collectives, collective.inputs, collective.outputs, stream, timeout});
      if (groups.collectives.device().kind() == DeviceKind::cuda) {
        groups.collectives.synchronize(stream);
      }
    });
  }

  std::shared_ptr<HostMessenger> messenger_;
  std::shared_ptr<Inbox> inbox_;
  std::shared_ptr<Hold> hold_;
  Worker worker_;
  std::vector<Link> links_;
  std::optional<c10::Stream> collective_stream_;
  std::optional<c10::Stream> message_stream_;
};

}  // namespace

std::shared_ptr<Communicator> make_host_communicator(Groups groups, c10::Device device,
                                                     std::shared_ptr<Transport> transport) {
  return std::make_shared<HostCommunicator>(std::move(groups), device, std::move(transport));
}

}  // namespace symmem::pytorch::distributed
