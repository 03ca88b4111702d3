// For libraries that offer another API on top of symmem, or a network below it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <symmem/attributes.hpp>
#include <symmem/group.hpp>

namespace symmem {

/// Fails the group on all ranks with `aborted`, for a call that this rank could not queue and is
/// about to throw for. Unlike `Group::abort`, it releases no hold under `Drain::on_abort`.
SYMMEM_API void fail_group(Group& group, std::string_view reason);

/// What reports call a rank of a group that has these `global_ranks`: `rank 2`, or in a subgroup
/// `global rank 3`.
[[nodiscard]] SYMMEM_API std::string rank_name(std::span<const int> global_ranks, int rank);

/// An error of the caller's own, worded as the group's reports are: with the group, this rank, and
/// the process and host of this rank and of the one that it blames. A report stays as it is.
[[nodiscard]] SYMMEM_API Error as_report(const Group& group, const Error& error);

/// While the result lives, a GPU call of `group` that fails holds no stream. It is for a program
/// that has been told of another group's fault, and so trusts no queued work. Drop it, and then
/// look for a fault, before the program relies on the group again.
[[nodiscard]] SYMMEM_API std::shared_ptr<void> waive_hold(Group& group);

/// For a wait of the caller's own: while the result lives, this rank counts as waiting for `peer`,
/// in `Group::statistics` and in `symmem top`.
[[nodiscard]] SYMMEM_API std::shared_ptr<void> count_wait(const Group& group, int peer);

/// Holds `stream` back until the GPU calls that `group` has queued so far are done, but not the
/// work that follows them on their streams. It costs those calls nothing. Graph replays do not
/// count.
SYMMEM_API void follow_calls(Group& group, StreamView stream);

/// The messages in one direction with one peer.
struct MessageLane {
  enum Direction : std::uint8_t { send, receive };

  Direction direction;
  int peer;
};

/// `Group::send_recv` for messages that nobody waits for yet. Until its lane is awaited, a message
/// has no deadline and outlives its peer. The program may be waiting unseen, as in
/// `cudaDeviceSynchronize`, so it does fail the group after its timeout plus ten minutes.
///
/// Tickets grow from 1. With 0, which a graph capture needs, the messages are awaited from the
/// start. So are those of a call that blocks: on the host, or in a group of several islands.
SYMMEM_API void post(Group& group, std::uint64_t ticket, std::span<const Send> sends,
                     std::span<const Recv> receives, const CallOptions& options = {});

/// Starts the deadlines of the lane's messages up to `ticket`. It does not block.
SYMMEM_API void await_posted(Group& group, MessageLane lane, std::uint64_t ticket);

/// Makes the receives up to `ticket` that are not awaited end soon, with no fault and with any part
/// of their data. Their lanes must not be awaited or used again. It does not block.
SYMMEM_API void withdraw_receives(Group& group, std::uint64_t ticket);

/// A clock for deadlines, which leaves out the time for which the process was stopped. It takes a
/// long gap between readings for a stop, so read it at least every 50 ms while you wait.
SYMMEM_API Timeout running_time() noexcept;

}  // namespace symmem
