#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include <c10/util/FunctionRef.h>

#include "c10d/handover.hpp"
#include "c10d/host_messenger.hpp"
#include "c10d/message_work.hpp"

namespace symmem::pytorch::distributed {

/// Matches messages with their receives by source and tag. A peer's messages come in order, so a
/// message that comes before its receive is kept until then.
///
/// `collect` and `listen` read a peer's messages, and end any receive that those match. For each
/// peer, one thread at a time may be in one of them.
class Inbox {
 public:
  struct Receive {
    at::Tensor tensor;
    int peer;  ///< May be `Message::kAnyPeer`.
    std::int64_t tag;
    c10::intrusive_ptr<MessageWork> work;
    Handover handover;
    std::uint64_t number = 0;
  };

  explicit Inbox(std::shared_ptr<HostMessenger> messenger);

  /// Ends the receive now if its message has come. Otherwise `collect` will, given the result, or
  /// for a receive from any peer `listen`.
  std::uint64_t post(Receive receive);

  /// Reads `peer`'s messages while that receive is open.
  void collect(int peer, std::uint64_t number, Timeout timeout, bool awaited);

  /// The peers that an open receive from any peer still needs `listen` for. The caller must start
  /// it for each.
  [[nodiscard]] std::vector<int> claim_listeners();

  /// Reads `peer`'s messages while a receive from any peer is open. Such receives fail only when
  /// the last listener has.
  void listen(int peer, Timeout timeout);

 private:
  struct Early {
    int peer;
    std::int64_t tag;
    Contents contents;
    at::Tensor bytes = {};
  };

  void read_next(int peer, Timeout timeout, bool awaited);
  void deliver(const Early& message, const Receive& receive);
  void complete(const Receive& receive, int peer, Contents contents,
                c10::function_ref<void(AnySpan)> fill);
  bool is_open(std::uint64_t number);
  bool keeps_listening(int peer);

  // The caller holds `mutex_`.
  [[nodiscard]] bool awaits_any_peer() const;
  std::list<Receive> take_all(int peer);

  std::shared_ptr<HostMessenger> messenger_;
  std::mutex mutex_;
  std::uint64_t posted_ = 0;
  // Nothing in one list matches anything in the other.
  std::list<Receive> open_;
  std::list<Early> early_;
  std::vector<bool> listening_;  // By peer.
};

}  // namespace symmem::pytorch::distributed
