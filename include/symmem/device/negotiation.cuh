// Operand negotiation: the headers say where each rank keeps its operands, and so whether peers can
// use them in place. Every block waits for all the headers, which serves as the entry barrier.
//
// A capture scope fills its operands' `copies` while calls may be running, so ranks, and blocks of
// one rank, may find them filled or not. The headers settle that too, since all blocks of all ranks
// see the same: one whose sender has yet to end the scope calls the operand early, and all stage
// it.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/detail/header_relay.cuh>
#include <symmem/device/session.cuh>
#include <symmem/operand.hpp>

namespace symmem::device {

/// Where the calling thread's peer keeps an operand.
struct PeerOperand {
  std::byte* data = nullptr;  ///< Null unless the peer named the same buffer as this rank.
  unsigned phase = 0;         ///< Its address modulo `arch::kSectorBytes`, on any memory.

  /// Whether it can be used in place, and is as far from a multiple of 16 as this rank's is.
  [[nodiscard]] __device__ bool is_aligned_like(const Operand& mine) const {
    return data != nullptr && (phase ^ low_bits(mine.data)) % sizeof(Vector) == 0;
  }
};

/// One thread's exchange with its peer, about `kOperands` operands and `kExtra` words of the
/// kernel's own. Each thread may say something else to its peer.
template <int kOperands, int kExtra = 0>
class Negotiation {
 public:
  /// Sends the header.
  __device__ __forceinline__ Negotiation(const Session& session, const Operand (&mine)[kOperands],
                                         const Header<kExtra>& extra = {})
      : session_(session) {
#pragma unroll
    for (int index = 0; index < kOperands; ++index) {
      const Operand& operand = mine[index];
      const bool early = operand.buffer >> detail::kScopeShift > Session::board().ended_scope;
      header_.words[2 * index] =
          (operand.buffer * kPhases + low_bits(operand.data) % kPhases) | (early ? kEarly : 0);
      header_.words[2 * index + 1] = operand.offset;
    }
#pragma unroll
    for (int index = 0; index < kExtra; ++index)
      header_.words[2 * kOperands + index] = extra.words[index];
    session.announce(header_);

#pragma unroll
    for (int index = 0; index < kOperands; ++index) {  // These loads overlap the wait.
      buffers_[index] = mine[index].buffer;
      const bool known = session.has_peer() && buffers_[index] != 0;
      copies_[index] = known ? mine[index].copies[Session::peer()] : nullptr;
    }
  }

  /// Waits for every rank's header, and synchronises the block. False as `receive_header` is. If
  /// any logical block calls it, block 0 must, before it waits for that one.
  [[nodiscard]] __device__ __forceinline__ bool receive() {
    const bool arrived = receive_header();
    std::uint64_t places = 0;
#pragma unroll
    for (int index = 0; index < kOperands; ++index) places |= header_.words[2 * index];
    if (!session_.holds_for_all_ranks(arrived && places < kEarly)) [[unlikely]] {
      if (!Block::all(arrived)) return false;
#pragma unroll
      for (int index = 0; index < kOperands; ++index) {
        if (!session_.holds_for_all_ranks(header_.words[2 * index] < kEarly))
          copies_[index] = nullptr;
      }
    }
    session_.release_stream();
    return true;
  }

  [[nodiscard]] __device__ PeerOperand theirs(int index) const {
    const std::uint64_t place = header_.words[2 * index];
    const bool same = copies_[index] != nullptr && place / kPhases == buffers_[index];
    return {same ? copies_[index] + header_.words[2 * index + 1] : nullptr,
            static_cast<unsigned>(place % kPhases)};
  }

  [[nodiscard]] __device__ std::uint64_t extra(int index) const {
    return header_.words[2 * kOperands + index];
  }

  /// Whether every rank named the same buffer. All ranks get the same answer. Synchronises the
  /// block.
  [[nodiscard]] __device__ bool is_shared(int index) const {
    return session_.holds_for_all_ranks(theirs(index).data != nullptr);
  }

 private:
  static constexpr unsigned kPhases = arch::kSectorBytes;
  static constexpr std::uint64_t kEarly = std::uint64_t{1} << 63;
  static constexpr int kWords = 2 * kOperands + kExtra;

  [[nodiscard]] __device__ __forceinline__ bool receive_header() {
    if (!detail::is_in_host_memory(session_.group())) [[likely]] {
      return session_.receive_header(header_);
    }
    const auto relayed = detail::receive_by_relay<kWords>(session_);
    header_ = relayed.header;
    return relayed.arrived;
  }

  const Session& session_;
  Header<kWords> header_;
  std::uint64_t buffers_[kOperands];
  std::byte* copies_[kOperands];
};

}  // namespace symmem::device
