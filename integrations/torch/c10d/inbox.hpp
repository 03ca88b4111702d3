#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include <c10/util/FunctionRef.h>

#include "c10d/handover.hpp"
#include "c10d/host_messenger.hpp"
#include "c10d/message_work.hpp"

namespace symmem::pytorch::distributed {

/// Matches one peer's messages with their receives by tag. Messages come in order, so a message
/// that comes before its receive is kept until then.
class Inbox {
 public:
  struct Receive {
    at::Tensor tensor;
    int tag;
    c10::intrusive_ptr<MessageWork> work;
    Handover handover;
    std::uint64_t number = 0;
  };

  Inbox(std::shared_ptr<HostMessenger> messenger, int peer)
      : messenger_(std::move(messenger)), peer_(peer) {}

  /// Ends the receive now if its message has come. Otherwise `collect` will, given the result.
  std::uint64_t post(Receive receive);

  /// Reads messages while that receive is open. For one thread at a time.
  void collect(std::uint64_t number, Timeout timeout, bool awaited);

 private:
  struct Early {
    int tag;
    Contents contents;
    at::Tensor bytes = {};
  };

  void read(const Envelope& envelope, Timeout timeout);
  void deliver(const Early& message, const Receive& receive);
  void complete(const Receive& receive, Contents contents, c10::function_ref<void(AnySpan)> fill);
  bool is_open(std::uint64_t number);
  std::list<Receive> take_all();

  std::shared_ptr<HostMessenger> messenger_;
  int peer_;
  std::mutex mutex_;
  std::uint64_t posted_ = 0;
  // No tag is in both lists.
  std::list<Receive> open_;
  std::list<Early> early_;
};

}  // namespace symmem::pytorch::distributed
