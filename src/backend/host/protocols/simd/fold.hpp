// The reduction loop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <symmem/options.hpp>

#include "backend/host/protocols/simd/formats.hpp"
#include "backend/host/protocols/simd/loops.hpp"
#include "backend/host/protocols/simd/vector.hpp"

namespace symmem::host::simd {

template <class Isa, ReduceOp Op, class Wide>
struct Reducer {
  using Lane = std::remove_cvref_t<decltype(std::declval<Wide>()[0])>;
  static constexpr bool kFloat = std::is_floating_point_v<Lane>;

  static Wide combine(Wide a, Wide b) {
    if constexpr (Op == ReduceOp::sum || Op == ReduceOp::avg) return add(a, b);
    if constexpr (Op == ReduceOp::prod) return a * b;
    if constexpr (Op == ReduceOp::min) return kFloat ? float_min(a, b) : (a < b ? a : b);
    if constexpr (Op == ReduceOp::max) return kFloat ? -float_min(-a, -b) : (a < b ? b : a);
    if constexpr (Op == ReduceOp::bit_and) return a & b;
    if constexpr (Op == ReduceOp::bit_or) return a | b;
    if constexpr (Op == ReduceOp::bit_xor) return a ^ b;
  }

  static Wide finish(Wide wide, [[maybe_unused]] int ranks) {
    if constexpr (Op != ReduceOp::avg) {
      return wide;
    } else if constexpr (kFloat) {
      return wide / static_cast<Lane>(ranks);
    } else {
      return divide_lanes(wide, ranks);
    }
  }

 private:
  static Wide add(Wide a, Wide b) {
    if constexpr (kFloat) {
      return a + b;
    } else {
      using Wrapping = Register<Isa, std::make_unsigned_t<Lane>>;
      return as<Wide>(as<Wrapping>(a) + as<Wrapping>(b));
    }
  }

  /// The two choices differ only for zeros of both signs and for a NaN. The union of their bits is
  /// then -0 or a NaN.
  static Wide float_min(Wide a, Wide b) {
    using Bits = Register<Isa, std::uint32_t>;
    return as<Wide>(as<Bits>(a < b ? a : b) | as<Bits>(b < a ? b : a));
  }

  /// There is no vector division of integers, and 128 ranks do not fit in an `int8` lane.
  [[gnu::noinline]] static Wide divide_lanes(Wide wide, int ranks) {
    using Promoted = std::common_type_t<Lane, int>;
#pragma GCC unroll 1
    for (std::size_t lane = 0; lane < sizeof(Wide) / sizeof(Lane); ++lane) {
      wide[lane] = static_cast<Lane>(wide[lane] / static_cast<Promoted>(ranks));
    }
    return wide;
  }
};

template <class Isa, ReduceOp Op, class Floats>
struct Reducer<Isa, Op, Pair<Floats>> {
  using Half = Reducer<Isa, Op, Floats>;

  static Pair<Floats> combine(Pair<Floats> a, Pair<Floats> b) {
    return {Half::combine(a.even, b.even), Half::combine(a.odd, b.odd)};
  }
  static Pair<Floats> finish(Pair<Floats> pair, int ranks) {
    return {Half::finish(pair.even, ranks), Half::finish(pair.odd, ranks)};
  }
};

template <class Isa>
concept Streams = requires { &Isa::stream; };

/// Such stores must be aligned.
template <class Isa>
bool can_stream(const Fold& job) {
  std::uintptr_t addresses = 0;
  for (int destination = 0; destination < job.destination_count; ++destination) {
    addresses |= reinterpret_cast<std::uintptr_t>(job.destinations[destination]);
  }
  return Streams<Isa> && addresses % kCacheLine == 0;
}

/// Starts to take the destinations' lines from the ranks that last used them. Stores alone overlap
/// too few of those round trips.
template <class Isa, std::size_t Bytes>
[[gnu::always_inline]] inline void claim(const Fold& job, std::size_t offset) {
  for (int destination = 0; destination < job.destination_count; ++destination) {
#pragma GCC unroll 4
    for (std::size_t line = 0; line < Bytes; line += kCacheLine) {
      __builtin_prefetch(job.destinations[destination] + offset + line, /*rw=*/1);
    }
  }
}

/// The same ahead of a copy, which gets up to speed by itself after a page.
template <class Isa>
void claim_start(std::byte* data, std::size_t bytes) {
  constexpr std::size_t kPage = 4096;
  for (std::size_t line = 0; line < bytes && line < kPage; line += kCacheLine) {
    __builtin_prefetch(data + line, /*rw=*/1);
  }
}

/// Folds `Vectors` vectors at `offset`. It loads from every source before it stores anything.
template <class Isa, class Format, ReduceOp Op, std::size_t Vectors, class Extent>
[[gnu::always_inline]] inline void fold_block(const Fold& job, std::size_t offset, Extent extent) {
  using Access = Memory<Isa, Format>;
  using Reduce = Reducer<Isa, Op, typename Format::Wide>;
  constexpr std::size_t kStep = sizeof(typename Format::Packed);

  typename Format::Wide totals[Vectors];
#pragma GCC unroll 4
  for (std::size_t i = 0; i < Vectors; ++i) {
    totals[i] = Access::load(job.sources[0] + offset + i * kStep, extent);
  }
  for (int source = 1; source < job.source_count; ++source) {
    const std::byte* from = job.sources[source] + offset;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < Vectors; ++i) {
      totals[i] = Reduce::combine(totals[i], Access::load(from + i * kStep, extent));
    }
  }

  typename Format::Packed results[Vectors];
#pragma GCC unroll 4
  for (std::size_t i = 0; i < Vectors; ++i) {
    results[i] = Format::narrow(Reduce::finish(totals[i], job.ranks));
  }
  for (int destination = 0; destination < job.destination_count; ++destination) {
    std::byte* to = job.destinations[destination] + offset;
    if constexpr (Streams<Isa> && std::is_same_v<Extent, Whole>) {
      if (job.bypass_cache) {
#pragma GCC unroll 4
        for (std::size_t at = 0; at < Vectors * kStep; at += Isa::kBytes) {
          Isa::stream(to + at, reinterpret_cast<const std::byte*>(results) + at);
        }
        continue;
      }
    }
#pragma GCC unroll 4
    for (std::size_t i = 0; i < Vectors; ++i) Access::store(to + i * kStep, results[i], extent);
  }
}

template <class Isa, class T, ReduceOp Op>
void fold(const Fold& shared_job) {
  using Lanes =
      std::conditional_t<std::is_same_v<T, BFloat16>, PairedBFloat16<Isa>, Format<Isa, T>>;
  constexpr std::size_t kStep = sizeof(typename Lanes::Packed);
  constexpr std::size_t kUnroll = 4;
  constexpr std::size_t kBlock = kUnroll * kStep;

  Fold job = shared_job;  // A copy that the stores cannot alias.
  job.bypass_cache = job.bypass_cache && can_stream<Isa>(job);
  const std::size_t lead = job.destination_count <= 4 ? 2048 : 512;

  std::size_t offset = 0;
  std::size_t claimed = job.bypass_cache ? job.bytes : 0;
  for (; offset + kBlock <= job.bytes; offset += kBlock) {
    for (; claimed <= offset + lead && claimed + kBlock <= job.bytes; claimed += kBlock) {
      claim<Isa, kBlock>(job, claimed);
    }
    fold_block<Isa, Lanes, Op, kUnroll>(job, offset, Whole{});
  }
  if constexpr (Streams<Isa>) {
    if (job.bypass_cache) Isa::drain();
  }
  for (; offset < job.bytes; offset += kStep) {
    const std::size_t left = job.bytes - offset;
    fold_block<Isa, Lanes, Op, 1>(job, offset, (left < kStep ? left : kStep) / sizeof(T));
  }
}

}  // namespace symmem::host::simd
