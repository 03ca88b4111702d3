// The messages of one call, as its kernel's parameter.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <symmem/arithmetic.hpp>
#include <symmem/handle.hpp>
#include <symmem/operand.hpp>

#include "backend/call.hpp"
#include "backend/incident.hpp"
#include "collectives/send_recv/gpu/layout.hpp"
#include "collectives/send_recv/gpu/state.hpp"

namespace symmem::gpu::messages {

/// A send or a receive. It is packed, so that `kMaxBatch` of them fit in a kernel's parameter.
struct Envelope {
  static constexpr unsigned kOrdinary = kMaxBuffers;

  std::byte* data;
  std::uint64_t label;
  std::uint64_t share : 48;  // As in `Route`.
  std::uint64_t peer : 8;
  std::uint64_t receives : 1;
  std::uint64_t protocol : 1;
  std::uint64_t slots : 2;   // That its first step fills, and counts as.
  std::uint64_t buffer : 3;  // An index into `Transfer::buffers`, or `kOrdinary`.

  [[nodiscard]] SYMMEM_HOST_DEVICE bool uses(Protocol which) const {
    return protocol == static_cast<unsigned>(which);
  }

  [[nodiscard]] SYMMEM_HOST_DEVICE Range piece(unsigned stripe) const {
    return Range{0, backend::message_bytes(label)}.part(stripe * std::size_t{share}, share);
  }

  /// Every message has a step in stripe 0, even an empty one. So ends that disagree meet there.
  [[nodiscard]] SYMMEM_HOST_DEVICE bool has_step_in(unsigned stripe) const {
    return stripe == 0 || stripe * std::size_t{share} < backend::message_bytes(label);
  }
};

/// A buffer that a message of the batch lies in. That is how the rank knows that it still has the
/// peers' mappings, and may write to them.
struct NamedBuffer {
  std::uint64_t id;  // 0 for none.
  std::byte* local;
  std::byte* const* copies;
};

/// What all the messages of a batch share.
struct Transfer {
  GroupHandle group = {};
  PeerPointer<MessageState> states;
  MessageCounters* counters;
  Layout layout;
  unsigned lanes = 0;       // A lane is the messages in one direction with one peer.
  unsigned send_lanes = 0;  // They come first.
  std::uint64_t ticket;     // 0 unless they were posted.
  NamedBuffer buffers[kMaxBuffers] = {};

  /// The index of a buffer that holds `operand`. Past `kMaxBuffers`, it counts as ordinary memory.
  unsigned name(const Operand& operand) {
    std::byte* local = operand.data - operand.offset;
    for (unsigned index = 0; index < kMaxBuffers; ++index) {
      NamedBuffer& buffer = buffers[index];
      if (buffer.id == 0) buffer = {operand.buffer, local, operand.copies};
      if (buffer.id == operand.buffer && buffer.local == local) return index;
    }
    return Envelope::kOrdinary;
  }
};

template <int kCapacity>
struct Batch : Transfer {
  /// Lane `n` has the envelopes from `starts[n]` to `starts[n + 1]`, in the caller's order.
  std::uint16_t starts[smaller(kCapacity, 2 * kMaxGpuRanks) + 1] = {};
  Envelope envelopes[kCapacity] = {};

  Batch(const Transfer& shared, std::span<const backend::Message> sends,
        std::span<const backend::Message> receives)
      : Transfer(shared) {
    const std::span all(envelopes, sends.size() + receives.size());
    // A peer can write only to a receive's buffer, so those are named first.
    std::ranges::transform(receives, all.begin() + sends.size(),
                           [&](const auto& message) { return envelope(message, true); });
    std::ranges::transform(sends, all.begin(),
                           [&](const auto& message) { return envelope(message, false); });

    const auto lane_of = [](const Envelope& one) { return one.receives * kMaxGpuRanks + one.peer; };
    if (!std::ranges::is_sorted(all, {}, lane_of)) std::ranges::stable_sort(all, {}, lane_of);
    for (std::size_t index = 0; index < all.size(); ++index) {
      if (index == 0 || lane_of(all[index]) != lane_of(all[index - 1])) starts[lanes++] = index;
    }
    starts[lanes] = all.size();
    send_lanes = std::ranges::lower_bound(starts, starts + lanes, sends.size()) - starts;
  }

  [[nodiscard]] std::span<const Envelope> messages() const { return {envelopes, starts[lanes]}; }

 private:
  Envelope envelope(const backend::Message& message, bool receives) {
    const auto [protocol, share, slots] = layout.route(message.bytes);
    return {
        .data = message.data,
        .label = backend::message_label(message),
        .share = share,
        .peer = static_cast<unsigned>(message.peer),
        .receives = receives,
        .protocol = static_cast<unsigned>(protocol),
        .slots = slots,
        .buffer = message.symmetric != nullptr ? name(*message.symmetric) : Envelope::kOrdinary};
  }
};

}  // namespace symmem::gpu::messages
