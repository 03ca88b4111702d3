// What kernels record of their calls and waits, for statistics and the trace. Not public.
#pragma once

#include <cstdint>

#include <symmem/attributes.hpp>
#include <symmem/limits.hpp>

namespace symmem::detail {

/// The host gives each pair of a collective and a kernel a row of counters. Row 0 takes the calls
/// that are not counted.
inline constexpr int kRows = 144;

struct Tally {
  std::uint64_t calls;
  std::uint64_t bytes;
  std::uint64_t nanoseconds;
};

/// What `Group::statistics` copies from the device.
struct Totals {
  Tally rows[kRows];
  std::uint64_t waited_ns[kMaxGpuRanks];
};

/// A call that has ended, or its wait for one rank.
struct Event {
  std::uint64_t operation[2];  // The call's signature.
  std::uint64_t begin_ns;
  std::uint64_t end_ns;
  std::uint64_t bytes;
  std::uint64_t number : 40;  // Of a collective in its group; otherwise 0.
  std::uint64_t row : 8;
  std::int64_t awaited : 16;  // -1 for the call itself.
};

/// An event on its way to the host. Its words arrive in any order, since a fence across PCIe would
/// cost more than a small call. The host takes it once its checksum is right.
struct alignas(64) EventSlot {
  static constexpr int kWords = sizeof(Event) / sizeof(std::uint64_t);

  std::uint64_t sequence;  // From 1.
  std::uint64_t checksum;
  std::uint64_t words[kWords];

  [[nodiscard]] SYMMEM_HOST_DEVICE std::uint64_t sum() const {
    constexpr std::uint64_t kOddMultiplier = 0x9E37'79B9'7F4A'7C15;
    std::uint64_t mixed = sequence;
    for (const std::uint64_t word : words) mixed = mixed * kOddMultiplier + word;
    return mixed;
  }
};

/// A ring of them in pinned host memory has this many: more than a GPU fills in a tick.
inline constexpr unsigned kEventSlots = 16384;

/// In device memory. Times are the GPU's global timer.
struct Recording {
  Totals totals;
  std::uint64_t waited_until[kMaxGpuRanks];  // Waits for each rank are counted up to this time.
  std::uint64_t shown_at[kMaxGpuRanks];      // When a long wait for it last told the host.
  std::uint64_t call_began;                  // For a collective of several kernels.

  // Only while tracing.
  EventSlot* slots;
  std::uint64_t events;
  std::uint64_t traced_ns[kMaxGpuRanks];  // The part of `Totals::waited_ns` that is in events.
};

/// In pinned host memory, where the host needs no driver call to read it. Only waits write it.
struct WaitStatus {
  // The latest long wait.
  alignas(16) std::uint64_t operation[2];
  std::uint64_t number;
  std::uint64_t row;
  std::uint64_t length_ns;
  std::uint64_t shown_at;

  std::uint64_t waited_ns[kMaxGpuRanks];  // At most a quarter of a millisecond behind `Totals`.
};

}  // namespace symmem::detail
