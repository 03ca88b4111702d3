// The body of a status page: a `Header`, a `Peer` for each rank, and the trace's ring, if any.
//
// It holds no pointer and no lock, and all-zero bytes are a rank that has done nothing. So another
// process can read it whether its rank is running, stopped or dead.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include <symmem/device/detail/recording.hpp>

#include "plan/signature_cell.hpp"
#include "plan/user_names.hpp"

namespace symmem::status {

/// It changes with this layout, and with the meaning of a `plan::Signature`'s bits.
inline constexpr std::uint32_t kLayoutVersion = 1;

/// One collective on one kernel, and those of its calls that the host has timed.
struct Row {
  std::array<char, plan::kLongestUserName + 1> name;
  plan::KernelId kernel;
  std::atomic<std::uint64_t> calls;
  std::atomic<std::uint64_t> bytes;
  std::atomic<std::int64_t> cycles;
};

/// A call in progress, or else the last that was. A reader may mix the fields of two calls.
struct alignas(64) CallSlot {
  std::atomic<std::int64_t> began;  // In `cycles`; 0 once the call has ended.
  plan::SignatureCell signature;
  std::atomic<std::uint64_t> number;  // Of a collective in its group; otherwise 0.
  std::atomic<std::uint8_t> row;
};

struct Header {
  static constexpr std::size_t kCollective = 0;
  static constexpr std::size_t kSetUp = 1;
  static constexpr std::size_t kOnDevice = 2;  // The call whose kernel is in a long wait.
  static constexpr std::size_t kOthers = 3;    // Messages and signals, which threads make at once.

  std::uint32_t version;
  std::uint32_t ranks;
  std::uint64_t ring_slots;
  std::atomic<std::uint32_t> rows_used;  // Storing it releases the rows' names.
  std::atomic<std::uint64_t> queued;     // Calls that their kernels count.
  std::atomic<std::uint64_t> events;     // All that the ring has been given.

  std::array<CallSlot, kOthers + 4> calls;
  std::array<std::atomic<char>, 128> set_up_phase;
  std::array<Row, detail::kRows> rows;
};

struct Peer {
  std::atomic<std::int64_t> waited_ns;
  std::atomic<std::int64_t> waited_until;     // The time up to which waits for it are counted.
  std::atomic<std::int32_t> waiters;          // Those in progress,
  std::atomic<std::int32_t> counted_waiters;  // and those of them whose time counts.
};

/// Holds a `detail::Event` whose times are `now_ns`.
struct RingSlot {
  using Words = std::array<std::uint64_t, detail::EventSlot::kWords>;

  std::atomic<std::uint64_t> sequence;  // From 1; 0 while the words change.
  std::array<std::atomic<std::uint64_t>, detail::EventSlot::kWords> words;
};

/// Finds the parts of a body.
struct Layout {
  static constexpr std::size_t bytes(std::size_t ranks, std::size_t ring_slots) {
    return sizeof(Header) + ranks * sizeof(Peer) + ring_slots * sizeof(RingSlot);
  }

  Layout(std::byte* body, std::size_t ranks, std::size_t ring_slots)
      : header(*reinterpret_cast<Header*>(body)),
        peers(reinterpret_cast<Peer*>(body + bytes(0, 0)), ranks),
        ring(reinterpret_cast<RingSlot*>(body + bytes(ranks, 0)), ring_slots) {}

  Header& header;
  std::span<Peer> peers;
  std::span<RingSlot> ring;
};

}  // namespace symmem::status
