// Low-latency (LL) packets between one pair of ranks. A `Mailbox` gives a thread one item of every
// peer. A `Burst` gives a warp many runs of one peer, which suits pieces that differ in length or
// in alignment.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/arithmetic.hpp>
#include <symmem/device/arch/packet.cuh>
#include <symmem/device/packet_layout.hpp>
#include <symmem/device/session.cuh>
#include <symmem/device/vector.cuh>

namespace symmem::device {

/// Up to `kRuns` runs of a piece, in one warp's registers. All their accesses are in flight
/// together. Each member takes the `bytes` that are left of the piece, from the burst's start on.
///
/// `load` and `store` take any global memory at any alignment, and need the whole warp. Packets
/// look the same whatever the alignment, and however a piece is cut at runs.
template <int kRuns>
class Burst {
 public:
  using Slot = arch::DensePacket;

  static constexpr unsigned kBytes = kRuns * run_bytes(sizeof(std::uint32_t));

  /// The slots of the run that starts `offset` bytes into a piece.
  template <class Slots>
  __device__ static Slots* slots_at(Slots* piece, unsigned offset) {
    constexpr unsigned kPayloadBytes = sizeof(arch::PacketWords);
    return piece + offset / kPayloadBytes;
  }

  /// Whether the burst's data is in whole, aligned words.
  __device__ static bool is_whole(const std::byte* data, unsigned bytes) {
    return (low_bits(data) | smaller(bytes, kBytes)) % sizeof(Word) == 0;
  }

  // Where that is known, these two leave out most of the code.

  __device__ __forceinline__ void load_whole(const std::byte* data, unsigned bytes) {
    load_words(data, bytes);
  }

  __device__ __forceinline__ void store_whole(std::byte* data, unsigned bytes) const {
    Word* column = own(as<Word>(data));
#pragma unroll
    for (int row = 0; row < kRows; ++row)
      detail::isa::store_if(reaches(bytes, row), column + row * Warp::kSize, words_[row]);
  }

  /// For whole words that go to any address. It stores only the aligned words that hold the end of
  /// one and the start of the next, so it leaves out a word's worth of the first and last bytes.
  __device__ __forceinline__ void store_inner_words(std::byte* data, unsigned bytes) const {
    const unsigned shift = low_bits(data) % sizeof(Word);
    Word* column = own(as<Word>(data - shift));
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      detail::isa::store_if(reaches(bytes, row) && (row > 0 || Warp::lane() != 0),
                            column + row * Warp::kSize, shifted(row, shift));
    }
  }

  __device__ __forceinline__ void load(const std::byte* data, unsigned bytes) {
    if (is_whole(data, bytes)) {
      load_whole(data, bytes);
      return;
    }
    const Extent extent(data, bytes);
    const std::byte* aligned = data - extent.begin;
    const unsigned at = extent.edge();
    const Word edge = detail::isa::load_if(extent.has_edge(), as<std::uint8_t>(aligned + at));
    load_words(aligned, extent.tail(), /*skips_head=*/true);

    const Word placed = edge << 8 * (at % sizeof(Word));
    const Word head = Warp::reduce_or(Warp::lane() < sizeof(Word) ? placed : 0);
    const Word tail = Warp::reduce_or(Warp::lane() < sizeof(Word) ? 0 : placed);
    Word word = Warp::lane() == 0 ? head : extent.is_tail(0) ? tail : words_[0];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const Word below = row + 1 == kRows || extent.is_tail(row + 1) ? tail : words_[row + 1];
      const Word next = Warp::shuffle(Warp::lane() == 0 ? below : word, Warp::lane() + 1);
      words_[row] = __funnelshift_r(word, next, 8 * extent.begin);
      word = below;
    }
  }

  __device__ __forceinline__ void store(std::byte* data, unsigned bytes) const {
    if (is_whole(data, bytes)) {
      store_whole(data, bytes);
      return;
    }
    const Extent extent(data, bytes);
    Word* column = own(as<Word>(data - extent.begin));
    Word head = 0;
    Word tail = 0;  // This lane's first word that is not whole.
#pragma unroll
    for (int row = kRows; row >= 0; --row) {
      head = shifted(row, extent.begin);
      const bool whole = row < kRows && reaches(extent.tail(), row);
      detail::isa::store_if(whole && (row > 0 || Warp::lane() != 0), column + row * Warp::kSize,
                            head);
      if (!whole) tail = head;
    }
    head = Warp::shuffle(head, 0);
    tail = Warp::shuffle(tail, extent.end / sizeof(Word));
    const unsigned at = extent.edge();
    detail::isa::store_if(extent.has_edge(), as<std::uint8_t>(data - extent.begin + at),
                          (Warp::lane() < sizeof(Word) ? head : tail) >> 8 * (at % sizeof(Word)));
  }

  __device__ __forceinline__ void send(Slot* slots, unsigned bytes, arch::PacketFlag flag) const {
    Slot* column = own(slots);
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      arch::PacketWords words;
#pragma unroll
      for (int word = 0; word < kRunRows; ++word) words[word] = words_[run * kRunRows + word];
      arch::store_if(has_packet(run, bytes), column + run * Warp::kSize, Slot::of(words, flag));
    }
  }

  /// Polls once. True if all this thread's packets have arrived.
  [[nodiscard]] __device__ __forceinline__ bool try_receive(const Slot* slots, unsigned bytes,
                                                            arch::PacketFlag flag) {
    const Slot* column = own(slots);
    Slot packets[kRuns];
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      packets[run] = Slot::of({}, flag);
      if (has_packet(run, bytes)) packets[run] = arch::load(column + run * Warp::kSize);
    }
    bool arrived = true;
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      arrived &= packets[run].has_flag(flag);
#pragma unroll
      for (int word = 0; word < kRunRows; ++word)
        words_[run * kRunRows + word] = packets[run].data(flag)[word];
    }
    return arrived;
  }

 private:
  using Word = std::uint32_t;

  // A row is a word for each lane.
  static constexpr int kRunRows = arch::kPacketWords;
  static constexpr int kRows = kRuns * kRunRows;
  static constexpr int kRowBytes = Warp::kSize * sizeof(Word);

  /// This lane's place in a row. The compiler cannot see into it, so all rows share its register.
  template <class T>
  __device__ static T* own(T* row) {
    return global(row + Warp::lane());
  }

  /// Whether `bytes` reach past the start of this lane's word in `row`.
  __device__ static bool reaches(unsigned bytes, int row) {
    return row * kRowBytes < static_cast<int>(bytes - Warp::lane() * sizeof(Word));
  }

  __device__ static bool has_packet(int run, unsigned bytes) {
    return reaches(bytes, run * kRunRows);
  }

  /// Where a burst's bytes lie, from the aligned word that holds the first. Ragged ones move as
  /// aligned words too, shifted across the lanes, but for the first and the last: eight lanes take
  /// a byte of those each.
  struct Extent {
    unsigned begin;
    unsigned end;

    __device__ Extent(const std::byte* data, unsigned bytes)
        : begin(low_bits(data) % sizeof(Word)), end(begin + smaller(bytes, kBytes)) {}

    [[nodiscard]] __device__ unsigned tail() const { return end - end % sizeof(Word); }
    [[nodiscard]] __device__ bool is_tail(int row) const {
      return row * kRowBytes == static_cast<int>(tail() - Warp::lane() * sizeof(Word));
    }

    [[nodiscard]] __device__ unsigned edge() const {
      return Warp::lane() < sizeof(Word) ? Warp::lane() : tail() + Warp::lane() - sizeof(Word);
    }
    [[nodiscard]] __device__ bool has_edge() const { return edge() >= begin && edge() < end; }
  };

  /// This lane's word of a row, once all the data has moved `shift` bytes on.
  [[nodiscard]] __device__ __forceinline__ Word shifted(int row, unsigned shift) const {
    const Word word = row < kRows ? words_[row] : 0;
    const Word above = row > 0 ? words_[row - 1] : 0;
    const Word previous =
        Warp::shuffle(Warp::lane() == Warp::kSize - 1 ? above : word, Warp::lane() - 1);
    return __funnelshift_l(previous, word, 8 * shift);
  }

  __device__ __forceinline__ void load_words(const std::byte* aligned, unsigned bytes,
                                             bool skips_head = false) {
    const Word* column = own(as<Word>(aligned));
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const bool wanted = reaches(bytes, row) && (!skips_head || row > 0 || Warp::lane() != 0);
      words_[row] = detail::isa::load_if(wanted, column + row * Warp::kSize);
    }
  }

  Array<Word, kRows> words_;
};

/// This call's packet slots on `rank`, for a kernel that uses no `Mailbox`. They fill
/// `kPacketSlotBytes`, and their flag is `session.packet_flag()`.
__device__ inline arch::DensePacket* packet_slots(const Session& session, int rank) {
  return as<arch::DensePacket>(detail::workspace(session.group(), rank).packets[session.set()]);
}

/// The same on this rank.
__device__ inline arch::DensePacket* packet_slots(const Session& session) {
  return as<arch::DensePacket>(detail::workspace(session.group()).packets[session.set()]);
}

}  // namespace symmem::device
