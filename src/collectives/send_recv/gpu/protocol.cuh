// The two protocols, as one end of one link sees them. Every message begins with a header that
// holds its label, so the receiver finds a mismatch whichever protocols the two ends chose.
//
//                 sender                                  receiver
//     eager       room? packets, header          ---->    header? packets
//                                                <----    consumed
//     rendezvous  room? header, its buffers      ---->    header?
//                                                <----    consumed, grants
//                 grant? data, written           ---->    written? slot     (for each grant)
//                                                <----    consumed, the next grant
//
// A receiver grants its whole operand if the sender's batch names that buffer too. Otherwise it
// keeps two slots granted: the pool's if it can get those, or else the link's ring, for packets.
// It grants nothing before the request, so an idle receive holds no pool and can be withdrawn.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <symmem/arithmetic.hpp>
#include <symmem/device/detail/fault.cuh>
#include <symmem/operand.hpp>

#include "collectives/send_recv/gpu/batch.hpp"
#include "collectives/send_recv/gpu/copies.cuh"
#include "collectives/send_recv/gpu/link.cuh"

namespace symmem::gpu::messages {

enum class Step {
  blocked,   ///< The peer must act first.
  taken,     ///< The message has moved on, or will once the team has made the copy.
  finished,  ///< This stripe of it is done.
  failed,
};

/// One stripe of one message, for the length of a call of `begin` or `end`. Neither waits.
class Piece {
 public:
  __device__ Piece(const Transfer& shared, const Envelope& envelope, const Link& end,
                   Progress& state)
      : transfer(shared),
        message(envelope),
        link(end),
        progress(state),
        range(envelope.piece(end.stripe())) {}

 protected:
  [[nodiscard]] __device__ std::byte* next_data() const {
    return message.data + range.offset + progress.moved;
  }
  [[nodiscard]] __device__ unsigned next_bytes(unsigned at_most) const {
    return smaller<std::size_t>(at_most, range.bytes - progress.moved);
  }
  [[nodiscard]] __device__ bool is_moved() const { return progress.moved == range.bytes; }

  [[nodiscard]] __device__ unsigned granted_bytes(bool pool) const {
    return pool ? transfer.layout.pool_slot_bytes : transfer.layout.ring_slot_bytes();
  }

  /// Where this step's data lies in the receiver's memory: in the pool, or else in the ring.
  [[nodiscard]] __device__ std::byte* slot(bool pool) const {
    return pool ? link.pool_slot(progress.count)
                : device::as<std::byte>(link.ring_slot(progress.count, message.slots));
  }

  [[nodiscard]] __device__ Copy copy_of(Copy::Kind kind, std::byte* to, const std::byte* from,
                                        unsigned at_most) const {
    return {to,
            from,
            link.ring_flag(progress.count),
            next_bytes(at_most),
            kind,
            static_cast<std::uint8_t>(message.peer)};
  }

  static constexpr unsigned kAll = ~0U;

  const Transfer& transfer;
  const Envelope& message;
  const Link& link;
  Progress& progress;
  const Range range;
};

class Sender : public Piece {
 public:
  using Piece::Piece;

  /// Takes a step if it can. If that sets `copy`, the team makes it, and `end` follows. `consumed`
  /// is the last value seen of the link's.
  __device__ Step begin(Copy& copy, std::uint64_t& consumed) {
    if (progress.phase != Phase::start) return use_grant(copy);
    if (!has_room(progress.count, consumed, message.slots)) consumed = link.load_consumed();
    if (!has_room(progress.count, consumed, message.slots)) return Step::blocked;
    if (message.uses(Protocol::rendezvous)) return request();
    copy = copy_of(Copy::pack, slot(/*pool=*/false), next_data(), kAll);
    return Step::taken;
  }

  __device__ Step end(const Copy& copy) {
    progress.moved += copy.bytes;
    if (progress.phase == Phase::in_place && !is_moved()) return Step::taken;
    // Only now, since a receiver that has the header waits for the packets and does nothing else.
    if (progress.phase == Phase::start) {
      // The short kernel may have sent some of them already. No second copy may outlive a clearing.
      if (link.is_cleared(progress.count, message.slots)) device::fence();
      link.send_header(progress.count, message.label);
    } else {
      link.send_written(progress.count + 1, copy.uses_packets() ? std::memory_order_relaxed
                                                                : std::memory_order_release);
    }
    progress.count += message.slots;
    return is_moved() ? Step::finished : Step::taken;
  }

 private:
  __device__ Step request() {
#pragma unroll
    for (unsigned index = 0; index < kMaxBuffers; ++index) {
      link.send_buffer(progress.count, index, transfer.buffers[index].id);
    }
    link.send_header(progress.count++, message.label);
    progress.phase = Phase::staged;
    return Step::taken;
  }

  __device__ Step use_grant(Copy& copy) {
    if (progress.phase == Phase::staged) {
      Grant grant{};
      if (!link.try_load_grant(progress.count, grant)) return Step::blocked;
      if (grant.place != Grant::operand) {
        const bool pool = grant.place == Grant::pool;
        copy =
            copy_of(pool ? Copy::stage : Copy::pack, slot(pool), next_data(), granted_bytes(pool));
        return Step::taken;
      }
      progress.target = transfer.buffers[grant.buffer].copies[message.peer] + grant.offset;
      progress.phase = Phase::in_place;
    }
    // In rounds, with no fence between them, so that the team's other lanes are not kept waiting.
    constexpr unsigned kRoundBytes = 1 * kMiB;
    copy = copy_of(Copy::plain, progress.target + progress.moved, next_data(), kRoundBytes);
    return Step::taken;
  }
};

class Receiver : public Piece {
 public:
  using Piece::Piece;

  /// As the sender's.
  __device__ Step begin(Copy& copy) {
    if (progress.phase != Phase::start) return take_granted(copy);

    const Packet header = link.load_header(progress.count);
    if (header.flag != flag_of(progress.count)) return Step::blocked;
    if (header.data != message.label) [[unlikely]] {
      detail::report(transfer.group, detail::Cause::message_mismatch, message.peer,
                     {message.label, header.data});
      return Step::failed;
    }
    if (message.uses(Protocol::rendezvous)) return answer();
    copy = copy_of(Copy::unpack, next_data(), slot(/*pool=*/false), kAll);
    return Step::taken;
  }

  __device__ Step end(const Copy& copy) {
    progress.moved += copy.bytes;
    consume(message.slots);
    if (is_moved()) {
      if (progress.has_pool) link.give_pool_back();
      return Step::finished;
    }
    if (progress.ring_grants != 0) --progress.ring_grants;
    grant_slot(progress.count + kSlots - 1);
    return Step::taken;
  }

 private:
  __device__ void consume(unsigned steps) {
    link.send_consumed(progress.count, steps);
    progress.count += steps;
  }

  __device__ Step answer() {
    unsigned theirs = Envelope::kOrdinary;
    if (message.buffer != Envelope::kOrdinary && !try_find_buffer(theirs)) return Step::blocked;
    consume(1);
    if (theirs != Envelope::kOrdinary) {
      const std::size_t offset = next_data() - transfer.buffers[message.buffer].local;
      link.send_grant(progress.count, {Grant::operand, theirs, offset});
      progress.phase = Phase::in_place;
      return Step::taken;
    }
#pragma unroll 1
    for (unsigned ahead = 0; ahead < kSlots; ++ahead) grant_slot(progress.count + ahead);
    progress.phase = Phase::staged;
    return Step::taken;
  }

  /// Looks for the operand's buffer among the sender's. False until they have all arrived.
  [[nodiscard]] __device__ bool try_find_buffer(unsigned& theirs) const {
    Packet named[kMaxBuffers];
#pragma unroll
    for (unsigned index = 0; index < kMaxBuffers; ++index) named[index] = link.load_buffer(index);
    bool arrived = true;
#pragma unroll
    for (unsigned index = 0; index < kMaxBuffers; ++index) {
      arrived &= named[index].flag == flag_of(progress.count);
      if (named[index].data == transfer.buffers[message.buffer].id) theirs = index;
    }
    return arrived;
  }

  /// A receive that found the pool taken tries again for each slot, and keeps it to its end.
  __device__ void grant_slot(std::uint64_t step) {
    if (progress.granted >= range.bytes) return;
    if (!progress.has_pool) progress.has_pool = link.try_take_pool();
    if (!progress.has_pool) ++progress.ring_grants;
    progress.granted += granted_bytes(progress.has_pool);
    link.send_grant(step, {progress.has_pool ? Grant::pool : Grant::ring, 0, 0});
  }

  __device__ Step take_granted(Copy& copy) {
    if (!device::has_reached(link.load_written(), progress.count + 1)) return Step::blocked;
    if (progress.phase == Phase::in_place) {
      consume(1);
      return Step::finished;
    }
    const bool pool = progress.ring_grants == 0;
    copy =
        copy_of(pool ? Copy::unstage : Copy::unpack, next_data(), slot(pool), granted_bytes(pool));
    return Step::taken;
  }
};

}  // namespace symmem::gpu::messages
