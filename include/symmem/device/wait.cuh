// Bounded waits. One that gives up has failed the group, or found it failed. It returns false once
// the program has been told, as by `Group::synchronize`: return from the kernel then.
#pragma once

#include <cstdint>

#include <symmem/device/detail/fault.cuh>
#include <symmem/device/detail/recording.cuh>
#include <symmem/device/detail/spin.cuh>
#include <symmem/handle.hpp>

namespace symmem::detail {

inline constexpr int kNobody = -1;

/// The slow path of one wait. It goes into and out of a function by value, so that the loop keeps
/// it in registers, and has little code that a short wait must jump over.
class Patience {
 public:
  /// Whether to stop waiting for `awaited`. If so, the group has failed.
  __device__ bool is_over(const GroupHandle& group, int awaited, std::uint64_t waited_ns,
                          Attendance attendance = {}) {
    *this = after(*this, group, awaited, waited_ns, attendance);
    return is_over();
  }

  [[nodiscard]] __device__ bool is_over() const { return departed_ == kOver; }
  [[nodiscard]] __device__ static Patience over() { return Patience(kOver); }

  Patience() = default;

 private:
  static constexpr int kOver = -2;

  __device__ explicit Patience(int departed) : departed_(departed) {}

  __device__ __noinline__ static Patience after(Patience patience, const GroupHandle& group,
                                                int awaited, std::uint64_t waited_ns,
                                                Attendance attendance) {
    const bool late =
        patience.deadline_.has_passed(group.internal.status->host, waited_ns, group.timeout_ns);
    const auto [cause, peer] = diagnose(group, awaited, late, attendance);
    if (cause == Cause::none) {
      note_long_wait(group, awaited, waited_ns, attendance);
      return patience;
    }
    if (cause == Cause::peer_lost && patience.departed_ != peer) {
      patience.departed_ = peer;  // It may have done its part just before it left, so poll again.
      return patience;
    }
    report(group, cause, peer, {}, attendance);
    return over();
  }

  int departed_ = kNobody;
  Deadline deadline_;
};

/// Polls `probe`, which returns the one rank that it needs, until it returns `kNobody`.
template <class Probe>
__device__ __forceinline__ bool wait_for_ranks(const GroupHandle& group, Attendance attendance,
                                               Probe probe) {
  int awaited = kNobody;
  Patience patience;
  return spin_until(
      [&] {
        awaited = probe();
        return awaited == kNobody;
      },
      [&](std::uint64_t waited_ns) {
        return patience.is_over(group, awaited, waited_ns, attendance);
      },
      [&](bool first) { note_wait(group, awaited, first); });
}

}  // namespace symmem::detail

namespace symmem::device {

using detail::kNobody;

/// Polls `condition`, which `peer` is to make true, in the calling thread. Gives up at the group's
/// deadline, when `peer` is gone, or when the group fails.
template <class Condition>
[[nodiscard]] __device__ bool wait_until(const GroupHandle& group, int peer, Condition condition) {
  return detail::check_range(group, peer, 0) &&
         detail::wait_for_ranks(group, {}, [&] { return condition() ? detail::kNobody : peer; });
}

}  // namespace symmem::device
