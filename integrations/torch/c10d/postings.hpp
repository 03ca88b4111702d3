// Which of a communicator's GPU messages the program waits for. Only those have deadlines.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <symmem/adapter.hpp>

#include "c10d/hold.hpp"
#include "c10d/operation.hpp"

namespace symmem::pytorch::distributed {

/// One batch of messages. A lane is one direction to one peer, and runs its batches in order. So a
/// batch depends on the earlier ones in its lanes, and on all that those depend on.
struct Posting {
  std::uint64_t ticket;
  std::vector<std::uint64_t> needs;  ///< By lane, the last ticket that must be done before it is.
};

/// Any thread may use it. Works share it, so it does not keep the groups alive.
class Postings {
 public:
  explicit Postings(const std::shared_ptr<Hold>& hold);

  /// For a batch that is about to be launched. Throws if its lane has been withdrawn.
  [[nodiscard]] std::shared_ptr<const Posting> add(const Messages& messages);

  void await(const Posting& posting);

  /// Awaits only the lanes whose peer has left. For a wait that has a deadline of its own.
  void await_departed(const Posting& posting);

  /// A batch that has a send is awaited whole, since the peer's may need its receives.
  void await_sends();
  void await_all();

  /// Ends the receives that are not awaited. They must all be from `peers`.
  void withdraw(const std::vector<int>& peers);

  /// Throws if the batch may have been cut short by `withdraw`.
  void require_kept(const Posting& posting) const;

 private:
  struct Lane {
    MessageLane name;
    std::shared_ptr<const Posting> last;
    std::uint64_t awaited = 0;
    bool withdrawn = false;
  };

  [[nodiscard]] std::size_t index_of(Message::Direction direction, int peer) const;
  void await_if(const Posting& posting, c10::function_ref<bool(const Group&, int peer)> wanted);
  void await_last(std::size_t lanes);

  std::weak_ptr<Hold> hold_;
  mutable std::mutex mutex_;
  std::vector<Lane> lanes_;  ///< The sends' by peer, then the receives'.
  std::uint64_t tickets_ = 0;
};

}  // namespace symmem::pytorch::distributed
