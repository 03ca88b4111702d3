// Reads the body of a status page, which may be another process's and mapped read-only. Nothing
// here waits for the page's rank, or trusts what it wrote. Times are `CLOCK_MONOTONIC`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace symmem::status {

/// One call. Its texts are printable.
struct CallName {
  std::string collective;    // `all_reduce`, or `set-up`.
  std::string kernel;        // It may be empty.
  std::string text;          // `all_reduce(1024 x bfloat16, sum, one_shot_ll)`.
  std::uint64_t number = 0;  // Of a collective in its group, where that is known; otherwise 0.
};

struct RunningCall {
  CallName call;
  std::int64_t began_ns;
};

/// What a rank is doing.
struct Activity {
  /// Oldest first. A call on a GPU is here only while its kernel is in a wait of a millisecond or
  /// more, as of the rank's last tick.
  std::vector<RunningCall> running;
  std::vector<int> awaited;  // The ranks that those are waiting for now.

  std::optional<CallName> last;  // The latest collective that the host made, or else other call.
  std::uint64_t calls = 0;       // All that the host has finished or queued; no graph replays.
  std::vector<std::int64_t> waited_ns;  // By rank.
};

/// A call that has ended, or its wait for one rank.
struct TraceEvent {
  CallName call;
  std::int64_t begin_ns;
  std::int64_t end_ns;
  std::uint64_t bytes;
  std::optional<int> awaited;
};

struct TraceEvents {
  std::vector<TraceEvent> events;  // In the order of their ends, but for calls that overlap.
  std::uint64_t dropped = 0;       // Those that the ring has overwritten, or was still writing.
  std::uint64_t next = 0;          // Where to read on from.
};

// Both throw `invalid_argument` if the body is of another version, or malformed.
Activity read_activity(std::span<const std::byte> body);
TraceEvents read_trace(std::span<const std::byte> body, std::uint64_t from = 0);

}  // namespace symmem::status
