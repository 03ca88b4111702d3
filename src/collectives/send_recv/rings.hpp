// Send and receive. Each ordered pair of ranks has a ring of packets in the receiver's memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <symmem/handle.hpp>

#include "backend/call.hpp"
#include "backend/host/protocols/simd/loops.hpp"
#include "backend/host/protocols/waiter.hpp"

namespace symmem::host {

/// Threads may use it at once, except towards the same peer in the same direction.
class Rings {
 public:
  /// The zeroed shared memory that each rank needs.
  static std::size_t footprint(int ranks);

  Rings(Waiter& waiter, PeerPointer<std::byte> memory);

  /// Moves whichever messages can move, and waits only when none can.
  void transfer(const backend::Call& call, std::span<const backend::Message> sends,
                std::span<const backend::Message> receives);

  void fast_forward(std::uint64_t steps);

 private:
  struct Packet;
  class Batch;

  /// This rank's end of one ring.
  struct alignas(kCacheLine) End {
    std::atomic<bool> busy = false;  // Guards the rest.
    std::uint64_t packets = 0;       // Sent or received so far.
    std::uint64_t freed = 0;         // At the sender: the last value seen of `Rings::freed`.
  };

  /// The messages of a batch that go through one end, and how far they have got.
  struct Lane {
    End* end;
    const backend::Message* message;  // The current one; `last` once all have moved.
    const backend::Message* last;
    std::size_t done;
    bool sends;
  };

  // Each moves one packet if it can.
  bool try_send(Lane& lane);
  bool try_receive(Lane& lane, const backend::Call& call);
  void advance(Lane& lane, std::size_t bytes);

  [[nodiscard]] std::byte* ring(int sender, int receiver) const;
  [[nodiscard]] Packet& packet(int sender, int receiver, std::uint64_t index) const;

  /// The packets that the receiver has finished with.
  [[nodiscard]] std::atomic<std::uint64_t>& freed(int sender, int receiver) const;

  Waiter& waiter_;
  PeerPointer<std::byte> memory_;
  std::size_t payload_bytes_;
  std::vector<End> outgoing_;
  std::vector<End> incoming_;
};

}  // namespace symmem::host
