#include "collectives/send_recv/rings.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include <symmem/limits.hpp>

#include <symmem/arithmetic.hpp>

namespace symmem::host {
namespace {

using backend::Cause;
using backend::Message;

constexpr std::size_t kPackets = 8;      // In a ring.
constexpr std::size_t kHeadBytes = 128;  // Before a ring's packets, and before each payload.

/// A rank's rings share about a mebibyte.
std::size_t payload_bytes(int ranks) {
  const std::size_t share = kMiB / kPackets / static_cast<std::size_t>(ranks);
  return std::clamp(round_down(share, kHeadBytes), 2 * kKiB, 32 * kKiB);
}

std::size_t ring_bytes(std::size_t payload) {
  return kHeadBytes + kPackets * (kHeadBytes + payload);
}

}  // namespace

struct Rings::Packet {
  /// A short payload arrives in the same cache line as its number.
  std::byte* payload(std::size_t bytes) {
    return bytes <= small.size() ? small.data() : reinterpret_cast<std::byte*>(this) + kHeadBytes;
  }

  std::atomic<std::uint64_t> number;  // Its place in the ring's history, from 1.
  std::uint64_t label;                // Of the whole message.
  std::array<std::byte, 48> small;
};

/// Holds the ends that a call uses.
class Rings::Batch {
 public:
  Batch() {}  // NOLINT(modernize-use-equals-default): the unused lanes are not worth zeroing.
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() {
    for (const Lane& lane : lanes()) lane.end->busy.store(false, std::memory_order_release);
  }

  void claim(Rings& rings, const backend::Call& call, std::span<const Message> messages,
             bool sends) {
    RankSet claimed;
    for (const Message& message : messages) {
      if (claimed[message.peer]) continue;
      claimed[message.peer] = true;
      End& end = (sends ? rings.outgoing_ : rings.incoming_)[message.peer];
      if (end.busy.exchange(true, std::memory_order_acquire)) {
        rings.waiter_.give_up({call}, Cause::overlap, message.peer);
      }
      lanes_[count_++] = {&end, &message, messages.data() + messages.size(), 0, sends};
    }
  }

  std::span<Lane> lanes() { return {lanes_.data(), count_}; }

  bool finished() {
    return std::ranges::all_of(lanes(), [](const Lane& lane) { return lane.message == lane.last; });
  }

 private:
  std::array<Lane, std::size_t{2} * kMaxHostRanks> lanes_;
  std::size_t count_ = 0;
};

std::size_t Rings::footprint(int ranks) {
  return static_cast<std::size_t>(ranks) * ring_bytes(payload_bytes(ranks));
}

Rings::Rings(Waiter& waiter, PeerPointer<std::byte> memory)
    : waiter_(waiter),
      memory_(memory),
      payload_bytes_(payload_bytes(waiter.size())),
      outgoing_(static_cast<std::size_t>(waiter.size())),
      incoming_(static_cast<std::size_t>(waiter.size())) {}

void Rings::transfer(const backend::Call& call, std::span<const Message> sends,
                     std::span<const Message> receives) {
  Batch batch;
  batch.claim(*this, call, sends, true);
  batch.claim(*this, call, receives, false);

  // Any progress ends a wait, so the deadline is that of a stall and not of a long message.
  const auto blocked = [&] {
    RankSet peers;
    bool moved = false;
    for (Lane& lane : batch.lanes()) {
      if (lane.message == lane.last) continue;
      peers[lane.message->peer] = true;
      moved |= lane.sends ? try_send(lane) : try_receive(lane, call);
    }
    return moved ? RankSet() : peers;
  };
  while (!batch.finished()) waiter_.wait_for_peers(blocked, {call});
}

bool Rings::try_send(Lane& lane) {
  const Message& message = *lane.message;
  End& end = *lane.end;
  if (end.packets - end.freed == kPackets) {
    end.freed = freed(waiter_.rank(), message.peer).load(std::memory_order_acquire);
    if (end.packets - end.freed == kPackets) return false;
  }

  Packet& next = packet(waiter_.rank(), message.peer, end.packets);
  const std::size_t bytes = smaller(message.bytes - lane.done, payload_bytes_);
  if (bytes != 0) std::memcpy(next.payload(bytes), message.data + lane.done, bytes);
  next.label = backend::message_label(message);
  waiter_.jitter();
  next.number.store(++end.packets, std::memory_order_release);  // Pairs with `try_receive`.
  advance(lane, bytes);
  return true;
}

bool Rings::try_receive(Lane& lane, const backend::Call& call) {
  const Message& message = *lane.message;
  End& end = *lane.end;
  Packet& next = packet(message.peer, waiter_.rank(), end.packets);
  if (next.number.load(std::memory_order_acquire) != end.packets + 1) return false;

  const std::uint64_t expected = backend::message_label(message);
  if (next.label != expected) {
    waiter_.give_up({call}, Cause::message_mismatch, message.peer, expected, next.label);
  }
  waiter_.jitter();
  const std::size_t bytes = smaller(message.bytes - lane.done, payload_bytes_);
  if (bytes != 0) std::memcpy(message.data + lane.done, next.payload(bytes), bytes);
  // Pairs with `try_send`, which may then overwrite the packet.
  freed(message.peer, waiter_.rank()).store(++end.packets, std::memory_order_release);
  advance(lane, bytes);
  return true;
}

void Rings::advance(Lane& lane, std::size_t bytes) {
  const int peer = lane.message->peer;
  waiter_.wake(peer);
  lane.done += bytes;
  if (lane.done == lane.message->bytes) {
    lane.done = 0;
    lane.message = std::ranges::find(lane.message + 1, lane.last, peer, &Message::peer);
  }
}

void Rings::fast_forward(std::uint64_t steps) {
  for (int peer = 0; peer < waiter_.size(); ++peer) {
    outgoing_[peer].packets += steps;
    outgoing_[peer].freed += steps;
    incoming_[peer].packets += steps;
    freed(peer, waiter_.rank()) += steps;
  }
}

std::byte* Rings::ring(int sender, int receiver) const {
  return memory_[receiver] + static_cast<std::size_t>(sender) * ring_bytes(payload_bytes_);
}

Rings::Packet& Rings::packet(int sender, int receiver, std::uint64_t index) const {
  const std::size_t offset = kHeadBytes + index % kPackets * (kHeadBytes + payload_bytes_);
  return *reinterpret_cast<Packet*>(ring(sender, receiver) + offset);
}

std::atomic<std::uint64_t>& Rings::freed(int sender, int receiver) const {
  return *reinterpret_cast<std::atomic<std::uint64_t>*>(ring(sender, receiver));
}

}  // namespace symmem::host
