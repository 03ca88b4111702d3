#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <thread>

#include <nccl.h>
#include <symmem/group.hpp>

#include "configuration.hpp"
#include "handles.hpp"
#include "id.hpp"
#include "timeline.hpp"
#include "window.hpp"

namespace symmem::nccl {

/// What queued work runs on.
struct Resources {
  static constexpr std::size_t kScratchBytes = std::size_t{16} << 20;

  Group group;
  /// Absent until `Communicator::reserve_scratch`. Any call may use all of it, since calls run one
  /// at a time.
  std::optional<Memory> scratch = {};
};

using Work = std::function<void(Resources&, StreamView)>;

struct PreMulSum {
  DataType type;
  Factor factor;
};

/// What a `ncclComm_t` stands for: one rank, from before it has joined its group.
class Communicator {
 public:
  struct Identity {
    Id id;
    Device device;
    int rank;
    int size;
    Configuration config;
  };

  explicit Communicator(const Identity& self);

  [[nodiscard]] const Identity& identity() const { return identity_; }

  /// Collective. Becomes ready on the group that `make_group` makes, or keeps the error and throws
  /// it.
  using MakeGroup = std::function<Group(const std::stop_token&)>;
  void join(const MakeGroup& make_group);
  void join_in_background(MakeGroup make_group);

  /// Throws unless the communicator is ready for calls.
  void require_open() const;
  /// The same, but it may have been revoked.
  void require_joined() const;

  /// Whether it is still joining or ending. Throws its fault, unless it has been revoked.
  [[nodiscard]] bool in_progress() const;

  [[nodiscard]] bool is_revoked() const { return revoked_; }
  [[nodiscard]] bool is_ending() const { return closed_ || revoked_; }
  [[nodiscard]] bool has_unfinished_calls() const { return !timeline_.finished(); }

  // These two need a communicator that has been ready.
  [[nodiscard]] bool has_failed() const { return resources_->group.status().has_value(); }
  /// Throws if a rank that is not `excluded` has died or left.
  void require_present(const std::set<int>& excluded = {}) const;

  /// The fault, if it has held a stream for a second since this function first saw it. A program
  /// that handles the fault has aborted by then.
  [[nodiscard]] std::optional<Error> lasting_hold();

  /// Allocates the scratch, unless an earlier call has. It is local, and allowed in a capture. Call
  /// it before any of the batch is launched, so that a lack of memory fails no group.
  void reserve_scratch();

  /// Queues `work` behind the earlier calls. If that fails, so does the group: its other ranks are
  /// waiting by now.
  void launch(std::span<const cudaStream_t> streams, Work work);

  /// Makes a set-up call that `abort` can interrupt.
  void set_up(const std::function<void(Group&)>& call);

  /// Collective, and set-up calls too.
  void suspend();
  void resume();

  /// The group's, with the scratch. It needs a communicator that has been ready.
  [[nodiscard]] MemoryUsage memory_usage() const;

  /// Collective. Another group of the same ranks, on `device`. It forms even if this one has
  /// failed.
  [[nodiscard]] Group regroup(Device device);

  /// The id of this rank's next child communicator of `kind`. Ranks that have made as many get the
  /// same id. A failed attempt must `give_back` its id, since other ranks may not have made it.
  [[nodiscard]] Id claim_child_id(const std::string& kind);
  void give_back(const Id& child);
  /// The id that the next claim will get.
  [[nodiscard]] Id next_child_id(const std::string& kind);

  /// Refuses further calls, and stops joining.
  void close();

  /// Ends the unfinished calls, and refuses all further ones but those that make a child.
  void revoke();

  /// Fails the group if this rank has unfinished calls, so that they end, and releases their hold.
  void interrupt();

  /// Whether the device may yet touch the resources.
  [[nodiscard]] bool in_use() const noexcept;

  Handles<ncclRedOp_t, PreMulSum> reductions{"the reduction is not one of this communicator's"};
  Handles<ncclWindow_t, Window> windows{"the window is not one of this communicator's"};
  Handles<void*, const void*> registrations{"the handle is not one of this communicator's"};

 private:
  enum class State { joining, failed_to_join, ready };

  void require_active() const;

  Identity identity_;
  std::atomic<State> state_ = State::joining;  // Publishes the next two.
  std::optional<Resources> resources_;
  std::exception_ptr join_error_;
  std::atomic<bool> closed_ = false;
  std::atomic<bool> revoked_ = false;
  std::stop_source stop_;

  std::mutex call_mutex_;   // Held by a call that may block on peers or on the device.
  bool suspended_ = false;  // That mutex guards it.
  std::atomic<bool> has_scratch_ = false;
  Timeline timeline_;
  std::atomic<Timeout> hold_first_seen_ = Timeout();  // By `running_time`.

  std::mutex children_mutex_;
  std::set<std::uint64_t> children_;  // Their lineages.
  std::jthread joiner_;
};

}  // namespace symmem::nccl
