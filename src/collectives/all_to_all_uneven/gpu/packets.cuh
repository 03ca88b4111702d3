// The uneven all-to-all of short pieces, in packets. Such a call is bound by the instructions that
// a warp must fetch, so each warp works out all that it needs, and no barrier lies between steps.
//
//     sender's block b                                 receiver's block b
//     a notice: the count, or that one is long  ---->  every rank's notice? where the piece goes
//     its chunks of the piece                   ---->  chunks? into the output
//
// A piece has a team of warps in each block, which take its chunks in turn. Chunk 0 is the edges:
// the piece's first and last bytes, one in each packet. The others are the body: the words that are
// aligned in the input, as they are. The receiver shifts those into aligned words of the output,
// so neighbouring chunks overlap by a word. A rank's own piece goes the same way.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include <symmem/device/burst.cuh>

#include "collectives/all_to_all_uneven/gpu/parameters.cuh"

namespace symmem::all_to_all_uneven::packets {

using Word = std::uint32_t;
using Slot = arch::DensePacket;

inline constexpr unsigned kWordBytes = sizeof(Word);
inline constexpr unsigned kRunWords = run_bytes(kWordBytes) / kWordBytes;
inline constexpr unsigned kMostRuns = 12;  // In a chunk.
inline constexpr unsigned kEdgeBytes = 2 * kWordBytes;

/// Stands for a count that is not short. All the short ones add up to less.
inline constexpr unsigned kLong = 1U << 24;
static_assert(kPacketSlotBytes < kLong && kMaxGpuRanks < ~0U / kLong);

/// A sender's slots on a rank: those of the edges, a notice for each block, and then the body's.
SYMMEM_HOST_DEVICE constexpr unsigned notice_slot(unsigned block) { return 2 * kEdgeBytes + block; }

/// A piece is short up to `limit` bytes, if the slots hold that.
template <int kMost>
PacketPlan plan(const Parameters<kMost>& p, int ranks, unsigned blocks, unsigned threads,
                std::size_t limit) {
  const auto slots = static_cast<unsigned>(most_packet_items(ranks, kWordBytes));
  const auto body_slot = static_cast<unsigned>(round_up(notice_slot(blocks), Warp::kSize));
  const unsigned runs = (slots - body_slot) / Warp::kSize - kMostRuns;
  const auto longest = smaller<std::size_t>(limit, runs * (kRunWords - 1) * kWordBytes);
  const unsigned team_bits = std::bit_width(threads / Warp::kSize / ranks / 2);
  return {.longest = static_cast<unsigned>(longest / p.element_bytes),
          .input_room = static_cast<unsigned>(smaller<std::size_t>(p.input_count, kLong - 1)),
          .output_room = static_cast<unsigned>(smaller<std::size_t>(p.output_count, kLong - 1)),
          .sender_slots = slots,
          .body_slot = body_slot,
          .team_bits = team_bits,
          .reciprocal = ~0U / (larger((blocks << team_bits) - 1, 1U) * kRunWords)};
}

/// A value for each rank, spread over the lanes of a warp. Those past the last rank are 0.
template <class T, int kMost>
struct ByRank {
  static constexpr int kPerLane = (kMost + Warp::kSize - 1) / Warp::kSize;

  T values[kPerLane] = {};

  /// Calls `work(rank, index in values)` for this lane's ranks.
  template <class Work>
  __device__ __forceinline__ static void for_each(int ranks, Work work) {
#pragma unroll
    for (int index = 0; index < kPerLane; ++index) {
      if (const int rank = rank_at(index); rank < ranks) work(rank, index);
    }
  }

  // The whole warp calls these.
  [[nodiscard]] __device__ T of(int peer) const {
    return sum([&](int rank) { return rank == peer; });
  }
  [[nodiscard]] __device__ T before(int peer) const {
    return sum([&](int rank) { return rank < peer; });
  }
  [[nodiscard]] __device__ T total() const {
    return sum([](int /*rank*/) { return true; });
  }

 private:
  __device__ static int rank_at(int index) {
    return static_cast<int>(index * Warp::kSize + Warp::lane());
  }

  template <class Counts>
  [[nodiscard]] __device__ __forceinline__ T sum(Counts counts) const {
    T own = 0;
#pragma unroll
    for (int index = 0; index < kPerLane; ++index)
      own += counts(rank_at(index)) ? values[index] : 0;
    return Warp::reduce_add(own);
  }
};

/// One end of a short piece.
struct Piece {
  std::byte* data;
  unsigned bytes;
  unsigned head;  // The bytes before the body.
  Slot* slots;

  /// The byte of the edges that this lane moves, if it lies within the piece.
  [[nodiscard]] __device__ unsigned edge() const {
    return Warp::lane() < kEdgeBytes ? Warp::lane() : bytes - 2 * kEdgeBytes + Warp::lane();
  }
};

struct Chunk {
  std::byte* data;
  unsigned bytes;
  Slot* slots;
};

struct Sender {
  const Session& session;

  __device__ __forceinline__ bool move_edges(const Piece& piece) const {
    if (piece.edge() >= piece.bytes) return true;
    const arch::PacketWords byte{{static_cast<Word>(piece.data[piece.edge()])}};
    arch::store_if(true, piece.slots + Warp::lane(), Slot::of(byte, session.packet_flag()));
    return true;
  }

  template <class Burst>
  __device__ __forceinline__ bool move(Burst burst, const Chunk& chunk) const {
    burst.load_whole(chunk.data, chunk.bytes);
    burst.send(chunk.slots, chunk.bytes, session.packet_flag());
    return true;
  }
};

/// Its members are false, in the whole warp, if a wait is.
struct Receiver {
  const Session& session;
  int peer;

  __device__ __forceinline__ bool move_edges(const Piece& piece) const {
    bool arrived = true;
    if (piece.edge() < piece.bytes) {
      Slot packet{};
      arrived = session.wait([&] {
        packet = arch::load(piece.slots + Warp::lane());
        return packet.has_flag(session.packet_flag()) ? kNobody : peer;
      });
      if (arrived)
        piece.data[piece.edge()] = static_cast<std::byte>(packet.data(session.packet_flag())[0]);
    }
    return Warp::all(arrived);
  }

  template <class Burst>
  __device__ __forceinline__ bool move(Burst burst, const Chunk& chunk) const {
    const bool arrived = session.wait([&] {
      return burst.try_receive(chunk.slots, chunk.bytes, session.packet_flag()) ? kNobody : peer;
    });
    if (!arrived) burst = {};  // Or a long wait would have to keep it.
    if (!Warp::all(arrived)) return false;
    burst.store_inner_words(chunk.data, chunk.bytes);
    return true;
  }
};

/// Moves the chunks of a piece that fall to the `member` of this block's team. The leader, which
/// has the headers to look after, gets the last, and so the fewest.
template <class End>
__device__ __forceinline__ bool move_chunks(const PacketPlan& plan, const End& end,
                                            const Piece& piece, unsigned member) {
  const unsigned warps = gridDim.x << plan.team_bits;
  unsigned index = (member + 1) * gridDim.x - 1 - end.session.block();
  if (index == 0) {
    if (!end.move_edges(piece)) return false;
    index = warps;
  }
  const unsigned words = (piece.bytes - smaller(piece.head, piece.bytes)) / kWordBytes;
  const unsigned runs = smaller(__umulhi(words + warps, plan.reciprocal) + 1, kMostRuns);
  const unsigned stride = runs * kRunWords - 1;
#pragma unroll 1
  for (--index; index * stride + 1 < words; index += warps) {
    const Chunk chunk{piece.data + (piece.head + index * stride * kWordBytes),
                      smaller(stride + 1, words - index * stride) * kWordBytes,
                      piece.slots + (plan.body_slot + index * runs * Warp::kSize)};
    const bool moved = runs == 1   ? end.move(Burst<1>(), chunk)
                       : runs <= 4 ? end.move(Burst<4>(), chunk)
                                   : end.move(Burst<kMostRuns>(), chunk);
    if (!moved) return false;
  }
  return true;
}

/// Calls `work(peer, member)` for each team that this warp is in. False if `work` is.
template <int kMost, class Work>
__device__ __forceinline__ bool for_each_team(const PacketPlan& plan, unsigned ranks, Work work) {
  constexpr unsigned kFewestWarps = arch::kMaxThreads / 2 / Warp::kSize;
#pragma unroll 1
  for (unsigned job = threadIdx.x / Warp::kSize; job < ranks << plan.team_bits;
       job += blockDim.x / Warp::kSize) {
    const unsigned peer = job >> plan.team_bits;
    if (!work(static_cast<int>(peer), job - (peer << plan.team_bits))) return false;
    if (kMost <= kFewestWarps) break;  // It has only one.
  }
  return true;
}

enum class Outcome {
  done,
  ended,    ///< By a fault or a recall.
  is_long,  ///< Some rank has a long piece, or counts that overrun its input.
  misfit,   ///< All are short, but this rank cannot take them.
};

/// One logical block's attempt. After a recall, the leader starts it again.
template <int kMost>
class Attempt {
 public:
  using Counts = ByRank<unsigned, kMost>;

  __device__ Attempt(const Parameters<kMost>& p, const Session& session)
      : p_(p), session_(session) {}

  /// The same in a whole warp, and unless it has `ended`, in the whole block.
  [[nodiscard]] __device__ __forceinline__ Outcome run(const ByRank<std::uint64_t, kMost>& sent) {
    Counts outgoing;
    Counts::for_each(kMost, [&](int /*rank*/, int index) {
      outgoing.values[index] = short_or_long(sent.values[index]);
    });
    const bool is_short = outgoing.total() <= p_.packets.input_room;
    if (is_short) session_.announce();
    if (!session_.resumes()) push(outgoing, is_short);  // A recalled block has pushed.
    if (!is_short) return Outcome::is_long;

    if (!check_headers() || !receive_notices()) return Outcome::ended;
    bool expected = true;
    Counts::for_each(ranks(), [&](int rank, int index) {
      expected &= p_.expects(rank, incoming_.values[index]);
    });
    if (const unsigned total = incoming_.total();
        !Warp::all(expected && total <= p_.packets.output_room)) [[unlikely]] {
      return total >= kLong ? Outcome::is_long : Outcome::misfit;
    }
    if (session_.block() == 0 && threadIdx.x < Warp::kSize && p_.received_counts != nullptr) {
      Counts::for_each(ranks(), [&](int rank, int index) {
        p_.received_counts[rank] = incoming_.values[index];
      });
    }
    return unpack() ? Outcome::done : Outcome::ended;
  }

  /// After a `misfit`, in one warp.
  __device__ void report_misfit() const {
    const unsigned total = incoming_.total();
    Counts::for_each(ranks(), [&](int rank, int index) {
      static_cast<void>(
          p_.accepts(session_, rank, incoming_.values[index], total, total > p_.output_count));
    });
  }

 private:
  [[nodiscard]] __device__ int ranks() const { return p_.group.size; }

  [[nodiscard]] __device__ unsigned short_or_long(std::uint64_t count) const {
    return count <= p_.packets.longest ? static_cast<unsigned>(count) : kLong;
  }

  [[nodiscard]] __device__ Slot* slots_to(int peer) const {
    return packet_slots(session_, peer) + p_.group.rank * p_.packets.sender_slots;
  }
  [[nodiscard]] __device__ Slot* slots_from(int peer) const {
    return packet_slots(session_) + peer * p_.packets.sender_slots;
  }

  __device__ __forceinline__ void push(const Counts& outgoing, bool is_short) const {
    for_each_team<kMost>(p_.packets, ranks(), [&](int peer, unsigned member) {
      const unsigned count = outgoing.of(peer);
      std::byte* data = p_.input.data + outgoing.before(peer) * p_.element_bytes;
      const Piece piece{data, count * p_.element_bytes, -low_bits(data) % kWordBytes,
                        slots_to(peer)};
      arch::store_if(member == 0 && Warp::lane() == 0, piece.slots + notice_slot(session_.block()),
                     Slot::of({{is_short ? count : kLong, piece.head}}, session_.packet_flag()));
      return !is_short || move_chunks(p_.packets, Sender{session_}, piece, member);
    });
  }

  /// As in `run_packets`, only the leader checks them, and it holds the stream until it has.
  [[nodiscard]] __device__ __forceinline__ bool check_headers() const {
    const bool leads = session_.block() == 0;
    if (leads && !Warp::all(session_.check_signature())) return false;
    if (!leads || (kMost <= Warp::kSize && session_.has_peer())) session_.release_stream();
    return true;
  }

  /// A peer that runs another kernel may have filled these slots, so their data is bounded here.
  [[nodiscard]] __device__ __forceinline__ bool receive_notices() {
    return Warp::all(session_.wait([&] {
      int awaited = kNobody;
      Counts::for_each(ranks(), [&](int rank, int index) {
        const Slot notice = arch::load(slots_from(rank) + notice_slot(session_.block()));
        if (!notice.has_flag(session_.packet_flag())) awaited = rank;
        const arch::PacketWords words = notice.data(session_.packet_flag());
        incoming_.values[index] = short_or_long(words[0]);
        heads_.values[index] = words[1] % kWordBytes;
      });
      return awaited;
    }));
  }

  [[nodiscard]] __device__ __forceinline__ bool unpack() const {
    return for_each_team<kMost>(p_.packets, ranks(), [&](int peer, unsigned member) {
      const Piece piece{p_.output.data + incoming_.before(peer) * p_.element_bytes,
                        incoming_.of(peer) * p_.element_bytes, heads_.of(peer), slots_from(peer)};
      return move_chunks(p_.packets, Receiver{session_, peer}, piece, member);
    });
  }

  const Parameters<kMost>& p_;
  const Session& session_;
  Counts incoming_;
  Counts heads_;
};

}  // namespace symmem::all_to_all_uneven::packets
