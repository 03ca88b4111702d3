// How a posted transfer waits. `post` in <symmem/adapter.hpp> has the rules. Only slow paths come
// here, since every question crosses PCIe.
#pragma once

#include <cstdint>

#include <symmem/device/wait.cuh>

#include <symmem/arithmetic.hpp>

#include "collectives/send_recv/gpu/batch.hpp"

namespace symmem::gpu::messages {

__device__ inline bool is_set(const std::uint32_t& flag) {
  return device::load_flag(&flag, std::memory_order_relaxed) != 0;
}

/// The `note` of a wait for `peer`. A posted transfer keeps nobody waiting until it is awaited, so
/// only its `PostedPatience` counts time.
__device__ __forceinline__ void note_wait(const Transfer& transfer, int peer, bool first) {
  if (transfer.ticket == 0) detail::note_wait(transfer.group, peer, first);
}

/// One lane of a transfer. With ticket 0 the transfer was not posted, and is always awaited.
struct Posting {
  const GroupHandle& group;
  std::uint64_t ticket;
  bool sends;
  int peer;

  [[nodiscard]] __device__ bool is_awaited() const {
    const std::uint64_t* awaited = &group.internal.status->awaited[sends ? 0 : 1][peer];
    return ticket == 0 || device::load_flag(awaited, std::memory_order_relaxed) >= ticket;
  }

  /// Acquire order pairs with the release in `Monitor::withdraw_receives`, so that `is_awaited`
  /// sees all that the host awaited before.
  [[nodiscard]] __device__ bool is_withdrawn() const {
    const std::uint64_t* withdrawn = &group.internal.status->withdrawn;
    return ticket != 0 && !sends &&
           device::load_flag(withdrawn, std::memory_order_acquire) >= ticket && !is_awaited();
  }

  /// Whether the peer may never do its part: it is gone, or the group has failed.
  [[nodiscard]] __device__ bool is_orphaned() const {
    return has_failed() || is_set(group.internal.status->gone[peer]);
  }

  [[nodiscard]] __device__ bool has_failed() const {
    return is_set(group.internal.state->failed) || is_set(group.internal.status->failed);
  }
};

/// A `Patience` that begins once the lane is awaited, or the group has failed.
class PostedPatience {
 public:
  /// Whether to stop waiting. If so, the group has failed.
  __device__ bool is_over(const Posting& posting, std::uint64_t waited_ns) {
    const GroupHandle& group = posting.group;
    const detail::GroupStatus& status = *group.internal.status;
    if (!begun_) {
      begun_ = posting.is_awaited() || posting.has_failed();
      begun_at_ns_ = waited_ns;
    }
    if (begun_) {
      begun_at_ns_ = smaller(begun_at_ns_, waited_ns);  // The driver may set the timer back.
      return patience_.is_over(group, posting.peer, waited_ns - begun_at_ns_);
    }
    if (!backstop_.has_passed(status.host, waited_ns, group.timeout_ns + kUnseenWaitNs)) {
      return false;
    }
    using enum detail::Cause;
    detail::report(group, is_set(status.gone[posting.peer]) ? peer_lost : timeout, posting.peer);
    return true;
  }

 private:
  /// The program may be waiting where the host cannot see it, as in `cudaDeviceSynchronize`.
  static constexpr std::uint64_t kUnseenWaitNs = 600'000'000'000;

  bool begun_ = false;
  std::uint64_t begun_at_ns_ = 0;
  detail::Patience patience_;
  detail::Deadline backstop_;
};

}  // namespace symmem::gpu::messages
