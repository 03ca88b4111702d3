// How every collective begins and ends.
//
// Its blocks draw the call's epoch from device memory, so graphs replay. Block 0 pushes a header to
// every rank, and no rank finishes before it has checked all of them. A rank that has finished call
// n + 1 therefore knows that every rank has finished call n: two sets of slots are enough.
#pragma once

#include <cstdint>

#include <symmem/device/detail/jitter.cuh>
#include <symmem/device/packet.cuh>
#include <symmem/device/scope.cuh>
#include <symmem/device/vector.cuh>
#include <symmem/device/wait.cuh>

#include "backend/cuda/protocols/workspace.hpp"

namespace symmem::cuda {

using device::Packet;

/// What a dense packet carries.
using Triple = uint3;

__device__ inline Triple triple_in(Packet packet) {
  const auto words = detail::bit_cast<uint4>(packet);
  return {words.x, words.y, words.z};
}

/// Under dependent launch, waits for the kernel ahead and its writes. Otherwise it does nothing.
__device__ inline void await_stream() { detail::ptx::grid_dependency_wait(); }

__device__ inline Workspace& workspace(const GroupHandle& group) {
  return *reinterpret_cast<Workspace*>(group.internal.state);
}

__device__ inline Workspace& workspace(const GroupHandle& group, int peer) {
  // `peers[peer]`, knowing that there is no offset and that a stride fits in 32 bits.
  const auto& [base, stride, table, offset] = group.internal.peers;
  const std::uint64_t flat =
      std::uint64_t{static_cast<unsigned>(peer)} * static_cast<unsigned>(stride);
  return *reinterpret_cast<Workspace*>(static_cast<unsigned>(stride) != 0 ? base + flat
                                                                          : table[peer]);
}

/// The rank `steps` after this one, so that ranks do not all start on the same link.
__device__ inline int rank_after(const GroupHandle& group, int steps) {
  const int rank = group.rank + steps;
  return rank < group.size ? rank : rank - group.size;
}

/// The inverse of `rank_after`.
__device__ inline int steps_to(const GroupHandle& group, int peer) {
  return peer >= group.rank ? peer - group.rank : peer + group.size - group.rank;
}

/// The grid's threads, numbered so that even a few warps of work use every block's SM.
__device__ inline device::Threads interleaved_grid() {
  constexpr unsigned kWarp = device::Warp::kSize;
  return {(threadIdx.x / kWarp * gridDim.x + blockIdx.x) * kWarp + threadIdx.x % kWarp,
          gridDim.x * blockDim.x};
}

/// The call's signature, which all ranks must share, and `kExtra` words that may differ.
template <int kExtra>
struct Header {
  static_assert(2 + kExtra <= kHeaderWords);
  Word extra[kExtra > 0 ? kExtra : 1];
};

class Call {
 public:
  /// Every thread of every block constructs it. Synchronises the block.
  __device__ explicit Call(const GroupHandle& group) : group_(group) {
    __shared__ std::uint64_t epoch;
    if (threadIdx.x == 0) epoch = draw_epoch(group);
    __syncthreads();
    epoch_ = epoch;
    if (calls_until_clearing(epoch_) == 0 && blockIdx.x == 0) [[unlikely]] {
      clear(workspace(group).packets[1 - set()]);
    }
  }

  /// False in the whole block if an earlier call is still running, or any rank has given up.
  __device__ explicit operator bool() const { return epoch_ != 0; }

  /// A block's last threads, which have the least data to move, each look after one rank's header.
  [[nodiscard]] __device__ static int peer() {
    return static_cast<int>(blockDim.x - 1 - threadIdx.x);
  }
  [[nodiscard]] __device__ bool has_peer() const { return peer() < group_.size; }

  /// Relaxed: a header vouches only for local memory that earlier kernels wrote.
  template <int kExtra = 0>
  __device__ void announce(const Header<kExtra>& header = {}) const {
    detail::jitter(group_);
    if (blockIdx.x != 0 || !has_peer()) return;
    Packet* slots = header_slots(workspace(group_, peer()), group_.rank);
#pragma unroll
    for (int word = 0; word < 2 + kExtra; ++word) {
      send(slots + word, word < 2 ? group_.internal.operation[word] : header.extra[word - 2]);
    }
  }

  /// Waits for the header of this thread's peer, if it has one, and checks the signature.
  template <int kExtra>
  [[nodiscard]] __device__ bool receive_header(Header<kExtra>& header) const {
    if (!has_peer()) return true;
    const Packet* slots = header_slots(workspace(group_), peer());
    Packet packets[2 + kExtra];
    bool agreed = true;
    const bool arrived = wait([&] {
      bool complete = true;
#pragma unroll
      for (int word = 0; word < 2 + kExtra; ++word)
        packets[word] = device::load_packet(slots + word);
#pragma unroll
      for (const Packet& packet : packets) complete &= is_current(packet);
      // A peer in another protocol may send fewer words, so judge the signature on its own.
      agreed = !is_current(packets[0]) || !is_current(packets[1]) ||
               (packets[0].data == group_.internal.operation[0] &&
                packets[1].data == group_.internal.operation[1]);
      return complete || !agreed ? detail::kNobody : peer();
    });
    if (!agreed) [[unlikely]] {
      detail::report(group_, detail::Cause::mismatch, peer(), {packets[0].data, packets[1].data});
    }
#pragma unroll
    for (int word = 0; word < kExtra; ++word) header.extra[word] = packets[2 + word].data;
    return arrived && agreed;
  }

  [[nodiscard]] __device__ bool check_signature() const {
    Header<0> header;
    return receive_header(header);
  }

  /// Which of the two sets of slots this call uses.
  [[nodiscard]] __device__ unsigned set() const { return epoch_ % 2; }

  /// This call's packet slots on a rank.
  [[nodiscard]] __device__ Packet* slots(Workspace& owner) const {
    return reinterpret_cast<Packet*>(owner.packets[set()]);
  }

  [[nodiscard]] __device__ Packet stamp(Word data) const { return {data, epoch_}; }
  [[nodiscard]] __device__ Packet stamp(Triple data) const {
    return detail::bit_cast<Packet>(uint4{data.x, data.y, data.z, dense_flag()});
  }

  template <class Cargo>
  __device__ void send(Packet* slot, Cargo data) const {
    device::store_packet(slot, stamp(data));
  }

  [[nodiscard]] __device__ bool is_current(Packet packet) const { return packet.flag == epoch_; }
  [[nodiscard]] __device__ bool is_current_dense(Packet packet) const {
    return packet.flag >> 32 == dense_flag();
  }

  /// A wait whose fault report lists the ranks that have sent no header.
  template <class Probe>
  [[nodiscard]] __device__ __forceinline__ bool wait(Probe probe) const {
    constexpr int kStride = kHeaderWords * kPacketBytes / sizeof(std::uint64_t);
    return detail::wait_for_ranks(
        group_, {&header_slots(workspace(group_), 0)->flag, kStride, epoch_}, probe);
  }

  [[nodiscard]] __device__ static std::uint32_t load_quitter(const GroupHandle& group) {
    return device::load_flag(&group.internal.state->quitter, std::memory_order_relaxed);
  }

  /// If a rank has given up, waits until the host knows why, so that the first fault stays first.
  [[nodiscard]] __device__ static bool carry_on(const GroupHandle& group, std::uint32_t quitter) {
    return quitter == 0 ||
           detail::wait_for_ranks(group, {}, [&] { return static_cast<int>(quitter - 1); });
  }

  /// Follows the last read of peers' memory. False in one thread of the block if a peer had given
  /// up, and may have reused it.
  [[nodiscard]] __device__ static bool read_in_time(const GroupHandle& group) {
    return peer() != 0 || carry_on(group, load_quitter(group));
  }

  /// Begins a kernel that is not a collective, so that it passes on nothing that a failed call has
  /// spoilt. The same in the whole block.
  [[nodiscard]] __device__ static bool nobody_gave_up(const GroupHandle& group) {
    return device::Block::all(read_in_time(group));
  }

  /// One thread of each block calls it last. A block that gave up does not, which stops the calls
  /// queued behind this one at once.
  __device__ static void finish(const GroupHandle& group) {
    atomicAdd(reinterpret_cast<unsigned long long*>(&group.internal.state->finished), weight());
  }

  /// `finish`, for the whole block, if `ok` in all its threads.
  __device__ void close(bool ok) const {
    ok = device::Block::all(ok);
    detail::ptx::launch_dependents();  // No sooner, or they could take SMs that peers still need.
    if (ok && threadIdx.x == 0) finish(group_);
  }

  [[nodiscard]] __device__ const GroupHandle& group() const { return group_; }

 private:
  /// No whole epoch has the top bit, so neither kind of packet can pass for the other.
  [[nodiscard]] __device__ unsigned dense_flag() const {
    return static_cast<unsigned>(epoch_ % kDenseEpochs + kDenseEpochs);
  }

  /// Empties the next call's slots, which no peer fills before it has this call's header.
  __device__ __noinline__ static void clear(std::byte* slots) {
#pragma unroll 1
    for (unsigned slot = threadIdx.x; slot < kPacketSlots; slot += blockDim.x) {
      device::store_packet(reinterpret_cast<Packet*>(slots) + slot, {});
    }
    detail::ptx::fence_acq_rel();
    __syncthreads();
  }

  __device__ static std::uint64_t weight() {
    return blockIdx.x == 0 ? kCallWeight - (gridDim.x - 1) : 1;
  }

  /// Whatever order they come in, the blocks of one call get the same quotient. Blocks of two calls
  /// at once overrun it, or find the earlier call unfinished.
  __device__ static std::uint64_t draw_epoch(const GroupHandle& group) {
    detail::GroupState& state = *group.internal.state;
    const std::uint32_t quitter = load_quitter(group);
    const std::uint64_t finished = device::load_flag(&state.finished, std::memory_order_relaxed);
    const std::uint64_t ticket =
        atomicAdd(reinterpret_cast<unsigned long long*>(&state.started), weight());
    const std::uint64_t calls_before = (ticket + weight() - 1) / kCallWeight;

    if (calls_before != finished / kCallWeight) [[unlikely]] {
      detail::report(group, detail::Cause::overlap, group.rank);
      return 0;
    }
    return carry_on(group, quitter) ? calls_before + 1 : 0;
  }

  [[nodiscard]] __device__ Packet* header_slots(Workspace& owner, int sender) const {
    return reinterpret_cast<Packet*>(owner.headers[set()][sender]);
  }

  const GroupHandle& group_;
  std::uint64_t epoch_;
};

}  // namespace symmem::cuda
