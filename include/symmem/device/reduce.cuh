#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <symmem/device/detail/rows.cuh>
#include <symmem/device/group_size.cuh>
#include <symmem/device/reduction.cuh>
#include <symmem/device/scope.cuh>
#include <symmem/device/team.cuh>
#include <symmem/device/vector.cuh>

namespace symmem::detail {

/// One reduction of `size` runs, which `from` gives, into each of `to`.
template <int kMost, class Reduction, class To, class From>
struct Fold {
  using Size = device::GroupSize<kMost>;

  const To& to;
  const From& from;
  Size size;
  const Reduction& reduction;

  /// A chunk's rows from every source are in flight together; a large group takes one row. Sources
  /// that are not aligned are folded as they lie, and only the result is shifted. Chunks then
  /// overlap by a sector, which the shift uses up.
  template <int kLoads, class Team>
  __device__ __forceinline__ void body(Team warps, const Split& split) const {
    constexpr int kRows = Size::kUnrolled && kLoads > kMost ? kLoads / kMost : 1;
    const unsigned chunk_bytes = kRows * kRowBytes - (split.shift != 0 ? arch::kSectorBytes : 0);
    device::for_each_chunk(warps, split.body, chunk_bytes, [&](std::size_t start, unsigned lane) {
      const int offset = static_cast<int>(lane) * kVectorBytes;
      const int bytes = split.left(start, chunk_bytes);
      const std::size_t at = split.head + start + offset;
      const auto load = [&](int source, int left) {
        return load_rows<kRows>(device::Address(from[source]) + (at - split.shift), left);
      };
      const auto load_part = [&](int source) { return load(source, split.cover(bytes) - offset); };

      Rows<kRows> results;
      if constexpr (Size::kUnrolled) {
        const auto load_whole = [&](int source) { return load(source, kRows * kRowBytes); };
        const auto inputs = bytes == kRows * kRowBytes ? size.load_batch(0, load_whole)
                                                       : size.load_batch(0, load_part);
#pragma unroll
        for (int row = 0; row < kRows; ++row)
          results[row] = fold([&](int source) { return inputs[source][row]; });
      } else {
        results[0] = fold([&](int source) { return load_part(source)[0]; });
      }
      if (split.shift != 0) shift_rows(results, {}, split.shift, lane);
      store_rows<Size::kBatch>(to, at, results, bytes - offset);
    });
  }

  /// The `head` bytes at the start and the `tail` bytes from `end` on, an element a thread. The
  /// last threads go first, because the first have the most to do in `body`.
  __device__ __forceinline__ void edges(device::Threads threads, std::size_t head, std::size_t end,
                                        unsigned tail) const {
    const unsigned element = reduction.element_bytes();
#pragma unroll 1
    for (std::size_t at = std::size_t{threads.count - 1 - threads.index} * element;
         at < head + tail; at += std::size_t{threads.count} * element) {
      const std::size_t offset = at < head ? at : at - head + end;
      const device::Vector result = fold([&](int source) {
        const std::byte* bytes = device::Address(from[source]).pointer + offset;
        device::Array<std::byte, kVectorBytes> padded{};
#pragma unroll
        for (unsigned index = 0; index < Reduction::kLargestElement; ++index) {
          if (index < element) padded[index] = bytes[index];
        }
        return device::bit_cast<device::Vector>(padded);
      });
      // The loop over bytes stays a loop. Asked to store the low byte of an fp16 result directly,
      // CUDA 13.0's ptxas may convert its value to an integer instead.
      const std::uint64_t bits = device::bit_cast<ulonglong2>(result).x;
#pragma unroll 1
      for (int place = 0; place < to.count; ++place) {
        std::byte* bytes = device::Address(to[place]).pointer + offset;
#pragma unroll 1
        for (unsigned index = 0; index < element; ++index)
          bytes[index] = static_cast<std::byte>(bits >> 8 * index);
      }
    }
  }

  template <class Load>
  __device__ __forceinline__ device::Vector fold(Load load) const {
    return reduction(size, [&](int first) { return size.load_batch(first, load); });
  }
};

}  // namespace symmem::detail

namespace symmem::device {

/// Folds `bytes` of each of the `size` addresses in `from`, in order, and stores the result to each
/// place in `to`, which may be among them. Each thread keeps `kLoads` vectors in flight. It does
/// not synchronise.
///
/// The sources must all be one distance from a multiple of 16, and the places one too. `team` is
/// `Warps` or a `DrawingGrid`, or if the two distances are the same, any `Threads`.
template <int kLoads, Alignment kKnown = Alignment::any, class Team, class To, class From,
          int kMost, class Reduction>
__device__ __forceinline__ void fold(Team team, const Places<To>& to, const From& from,
                                     GroupSize<kMost> size, std::size_t bytes,
                                     const Reduction& reduction) {
  const detail::Split split(to[0], from[0], bytes, kKnown);
  const detail::Fold<kMost, Reduction, Places<To>, From> work{to, from, size, reduction};
  as_warps(team, [&](auto warps) { work.template body<kLoads>(warps, split); });
  if (split.has_edges()) [[unlikely]] {
    work.edges({team.index, team.count}, split.head, split.head + split.body, split.tail);
  }
}

/// Folds `count` elements of each place in `from`, in order and with the collectives' arithmetic,
/// and stores the result to each place in `to`, which may be among them. `op` is `Sum` or a
/// `ReduceOp`. It does not synchronise.
///
/// Any alignment works. It is slow only if the sources or the places differ among themselves in
/// theirs, or differ from each other and the threads are not known to be whole warps.
template <int kLoads = 8, class Scope = Threads, class To, class From, class Op = Sum>
__device__ __forceinline__ void reduce(Scope threads, const Places<To>& to,
                                       const Places<From>& from, std::size_t count, Op op = {}) {
  using T = std::remove_cvref_t<decltype(*from[0])>;
  const Reduction<T, Op> reduction{op, from.count};
  const std::size_t bytes = count * sizeof(T);
  if (to.count == 0) return;
  if (!detail::are_congruent(from, from[0]) ||
      !detail::are_congruent(to, are_warps(threads) ? Address(to[0]) : from[0])) [[unlikely]] {
    using Elementwise = detail::Fold<kMaxGpuRanks, Reduction<T, Op>, Places<To>, From>;
    Elementwise{to, from.table, {from.count}, reduction}.edges(threads, bytes, bytes, 0);
    return;
  }
  dispatch_group_size(from.count, [&]<int kMost>(std::integral_constant<int, kMost>) {
    fold<kLoads>(Threads(threads), to, from.table, GroupSize<kMost>{from.count}, bytes, reduction);
  });
}

template <int kLoads = 8, class Scope = Threads, class T, class From, class Op = Sum>
__device__ void reduce(Scope threads, T* to, const Places<From>& from, std::size_t count,
                       Op op = {}) {
  reduce<kLoads>(threads, only(to), from, count, op);
}

}  // namespace symmem::device
