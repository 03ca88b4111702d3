// The three protocols, as one end of one link sees them. Every message begins with a header that
// holds its label, so the receiver finds a mismatch whichever protocols the two ends chose.
//
//                 sender                                  receiver
//     packets     room? packets, header          ---->    header? packets
//                                                <----    consumed
//     eager       room? ring, header, written    ---->    header, written? ring
//                                                <----    consumed
//     rendezvous  room? header, its buffers      ---->    header?
//                                                <----    consumed, grants
//                 grant? data, written           ---->    written? slot     (for each grant)
//                                                <----    consumed, the next grant
//
// A receiver grants its whole operand if the sender's batch names that buffer too. Otherwise it
// keeps the two slots of the link's ring granted, widened by the pool's if it can get those. It
// grants nothing before the request, so an idle receive holds no pool and can be withdrawn.
#pragma once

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
 protected:
  __device__ Piece(const Transfer& transfer, const Envelope& message, const Link& link,
                   Progress& progress)
      : transfer_(transfer),
        message_(message),
        link_(link),
        progress_(progress),
        range_(message.piece(link.stripe())) {}

  [[nodiscard]] __device__ std::byte* next_data() const {
    return message_.data + range_.offset + progress_.moved;
  }
  [[nodiscard]] __device__ unsigned next_bytes(unsigned at_most) const {
    return smaller<std::size_t>(at_most, range_.bytes - progress_.moved);
  }
  [[nodiscard]] __device__ bool is_moved() const { return progress_.moved == range_.bytes; }

  /// Where a piece that needs no grant waits for its receiver.
  [[nodiscard]] __device__ std::byte* first_slot() const {
    return message_.uses(Protocol::packets)
               ? reinterpret_cast<std::byte*>(link_.packet_slot(progress_.count))
               : link_.eager_slot(message_, progress_.count);
  }

  [[nodiscard]] __device__ unsigned granted_bytes(bool pool) const {
    return pool ? transfer_.layout.pool_step_bytes : transfer_.layout.ring_slot_bytes;
  }

  [[nodiscard]] __device__ Copy granted_copy(Copy::Kind kind, bool pool) const {
    std::byte* ring = link_.ring_slot(progress_.count);
    std::byte* slot = pool ? link_.pool_slot(progress_.count) : ring;
    Copy copy = kind == Copy::stage ? copy_of(kind, slot, next_data(), granted_bytes(pool))
                                    : copy_of(kind, next_data(), slot, granted_bytes(pool));
    copy.overflow = pool ? ring : ring + transfer_.layout.pool_slot_bytes;
    return copy;
  }

  [[nodiscard]] __device__ Copy copy_of(Copy::Kind kind, std::byte* to, const std::byte* from,
                                        unsigned at_most) const {
    return {to,
            from,
            {flag_of(progress_.count)},
            next_bytes(at_most),
            kind,
            static_cast<std::uint8_t>(message_.peer)};
  }

  static constexpr unsigned kAll = ~0U;

  const Transfer& transfer_;
  const Envelope& message_;
  const Link& link_;
  Progress& progress_;
  const Range range_;
};

class Sender : Piece {
 public:
  __device__ Sender(const Transfer& transfer, const Envelope& message, const Link& link,
                    Progress& progress)
      : Piece(transfer, message, link, progress) {}

  /// Takes a step if it can. If that sets `copy`, the team makes it, and `end` follows. `consumed`
  /// is the last value seen of the link's.
  __device__ Step begin(Copy& copy, std::uint64_t& consumed) {
    if (progress_.phase != Phase::start) return use_grant(copy);
    if (!has_room(progress_.count, consumed, message_.slots)) consumed = link_.load_consumed();
    if (!has_room(progress_.count, consumed, message_.slots)) return Step::blocked;
    if (message_.uses(Protocol::rendezvous)) return request();
    copy = copy_of(message_.uses(Protocol::packets) ? Copy::pack : Copy::plain, first_slot(),
                   next_data(), kAll);
    return Step::taken;
  }

  __device__ Step end(unsigned copied) {
    progress_.moved += copied;
    if (progress_.phase == Phase::in_place && !is_moved()) return Step::taken;
    // Only now, since a receiver that has the header waits for the packets and does nothing else.
    if (progress_.phase == Phase::start) link_.send_header(progress_.count, message_.label);
    progress_.count += message_.slots;
    if (!message_.uses(Protocol::packets)) link_.send_written(progress_.count);
    return is_moved() ? Step::finished : Step::taken;
  }

 private:
  __device__ Step request() {
#pragma unroll
    for (unsigned index = 0; index < kMaxBuffers; ++index) {
      link_.send_buffer(progress_.count, index, transfer_.buffers[index].id);
    }
    link_.send_header(progress_.count++, message_.label);
    progress_.phase = Phase::staged;
    return Step::taken;
  }

  __device__ Step use_grant(Copy& copy) {
    if (progress_.phase == Phase::staged) {
      Grant grant{};
      if (!link_.try_load_grant(progress_.count, grant)) return Step::blocked;
      if (grant.place != Grant::operand) {
        copy = granted_copy(Copy::stage, grant.place == Grant::pool);
        return Step::taken;
      }
      progress_.target = transfer_.buffers[grant.buffer].copies[message_.peer] + grant.offset;
      progress_.phase = Phase::in_place;
    }
    // In rounds, with no fence between them, so that the team's other lanes are not kept waiting.
    constexpr unsigned kRoundBytes = 1 * kMiB;
    copy = copy_of(Copy::plain, progress_.target + progress_.moved, next_data(), kRoundBytes);
    return Step::taken;
  }
};

class Receiver : Piece {
 public:
  __device__ Receiver(const Transfer& transfer, const Envelope& message, const Link& link,
                      Progress& progress)
      : Piece(transfer, message, link, progress) {}

  /// As the sender's.
  __device__ Step begin(Copy& copy) {
    const Packet header = link_.load_header(progress_.count);
    const bool written = device::has_reached(link_.load_written(), progress_.count + 1);
    if (progress_.phase != Phase::start) return written ? take_granted(copy) : Step::blocked;

    if (header.flag != flag_of(progress_.count)) return Step::blocked;
    if (header.data != message_.label) [[unlikely]] {
      detail::report(transfer_.group, detail::Cause::message_mismatch, message_.peer,
                     {message_.label, header.data});
      return Step::failed;
    }
    if (message_.uses(Protocol::rendezvous)) return answer();
    if (message_.uses(Protocol::eager) && !written) return Step::blocked;
    copy = copy_of(message_.uses(Protocol::packets) ? Copy::unpack : Copy::plain, next_data(),
                   first_slot(), kAll);
    return Step::taken;
  }

  __device__ Step end(unsigned copied) {
    progress_.moved += copied;
    consume(message_.slots);
    if (is_moved()) {
      if (progress_.has_pool) link_.give_pool_back();
      return Step::finished;
    }
    if (progress_.ring_grants != 0) --progress_.ring_grants;
    grant_slot(progress_.count + kSlots - 1);
    return Step::taken;
  }

 private:
  __device__ void consume(unsigned steps) { link_.send_consumed(progress_.count += steps); }

  __device__ Step answer() {
    unsigned theirs = Envelope::kOrdinary;
    if (message_.buffer != Envelope::kOrdinary && !try_find_buffer(theirs)) return Step::blocked;
    consume(1);
    if (theirs != Envelope::kOrdinary) {
      const std::size_t offset = next_data() - transfer_.buffers[message_.buffer].local;
      link_.send_grant(progress_.count, {Grant::operand, theirs, offset});
      progress_.phase = Phase::in_place;
      return Step::taken;
    }
#pragma unroll 1
    for (unsigned ahead = 0; ahead < kSlots; ++ahead) grant_slot(progress_.count + ahead);
    progress_.phase = Phase::staged;
    return Step::taken;
  }

  /// Looks for the operand's buffer among the sender's. False until they have all arrived.
  [[nodiscard]] __device__ bool try_find_buffer(unsigned& theirs) const {
    Packet named[kMaxBuffers];
#pragma unroll
    for (unsigned index = 0; index < kMaxBuffers; ++index) named[index] = link_.load_buffer(index);
    bool arrived = true;
#pragma unroll
    for (unsigned index = 0; index < kMaxBuffers; ++index) {
      arrived &= named[index].flag == flag_of(progress_.count);
      if (named[index].data == transfer_.buffers[message_.buffer].id) theirs = index;
    }
    return arrived;
  }

  /// A receive that found the pool taken tries again for each slot, and keeps it to its end.
  __device__ void grant_slot(std::uint64_t step) {
    if (progress_.granted >= range_.bytes) return;
    if (!progress_.has_pool) progress_.has_pool = link_.try_take_pool();
    if (!progress_.has_pool) ++progress_.ring_grants;
    progress_.granted += granted_bytes(progress_.has_pool);
    link_.send_grant(step, {progress_.has_pool ? Grant::pool : Grant::ring, 0, 0});
  }

  __device__ Step take_granted(Copy& copy) {
    if (progress_.phase == Phase::in_place) {
      consume(1);
      return Step::finished;
    }
    copy = granted_copy(Copy::unstage, /*pool=*/progress_.ring_grants == 0);
    return Step::taken;
  }
};

}  // namespace symmem::gpu::messages
