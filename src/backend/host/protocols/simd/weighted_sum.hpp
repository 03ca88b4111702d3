// The sum that gives a token the results of its experts.
#pragma once

#include <cstddef>
#include <type_traits>

#include "backend/host/protocols/simd/formats.hpp"
#include "backend/host/protocols/simd/loops.hpp"
#include "backend/host/protocols/simd/vector.hpp"

namespace symmem::host::simd {

template <class Isa, class Wide>
[[gnu::always_inline]] inline Wide add_product(Wide total, Wide values, float weight) {
  if constexpr (requires { total.even; }) {
    return {total.even + values.even * weight, total.odd + values.odd * weight};
  } else {
    return total + values * weight;
  }
}

/// Rows are too short for the processor to find their pattern in time.
template <class Isa, std::size_t Bytes>
[[gnu::always_inline]] inline void prefetch_block(const WeightedSum& job, std::size_t offset) {
  for (int source = 0; source < job.count; ++source) {
#pragma GCC unroll 4
    for (std::size_t line = 0; line < Bytes; line += kCacheLine) {
      __builtin_prefetch(job.sources[source] + offset + line);
    }
  }
#pragma GCC unroll 4
  for (std::size_t line = 0; line < Bytes; line += kCacheLine) {
    __builtin_prefetch(job.destination + offset + line, /*rw=*/1);
  }
}

template <class Isa, class Format, std::size_t Vectors, class Extent>
[[gnu::always_inline]] inline void sum_block(const WeightedSum& job, std::size_t offset,
                                             Extent extent) {
  using Access = Memory<Isa, Format>;
  constexpr std::size_t kStep = sizeof(typename Format::Packed);

  typename Format::Wide totals[Vectors] = {};
  for (int source = 0; source < job.count; ++source) {
    const std::byte* from = job.sources[source] + offset;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < Vectors; ++i) {
      totals[i] =
          add_product<Isa>(totals[i], Access::load(from + i * kStep, extent), job.weights[source]);
    }
  }
#pragma GCC unroll 4
  for (std::size_t i = 0; i < Vectors; ++i) {
    Access::store(job.destination + offset + i * kStep, Format::narrow(totals[i]), extent);
  }
}

/// A weight that is NaN must have no payload, which rounding to bf16 could carry into a number.
template <class Isa, class T>
void weighted_sum(const WeightedSum& shared_job) {
  using Lanes =
      std::conditional_t<std::is_same_v<T, BFloat16>, PairedBFloat16<Isa>, Format<Isa, T>>;
  constexpr std::size_t kStep = sizeof(typename Lanes::Packed);
  constexpr std::size_t kUnroll = 4;
  constexpr std::size_t kBlock = kUnroll * kStep;
  constexpr std::size_t kLead = 1024;

  const WeightedSum job = shared_job;  // A copy that the stores cannot alias.
  std::size_t offset = 0;
  for (std::size_t fetched = 0; offset + kBlock <= job.bytes; offset += kBlock) {
    for (; fetched <= offset + kLead && fetched + kBlock <= job.bytes; fetched += kBlock) {
      prefetch_block<Isa, kBlock>(job, fetched);
    }
    sum_block<Isa, Lanes, kUnroll>(job, offset, Whole{});
  }
  for (; offset < job.bytes; offset += kStep) {
    const std::size_t left = job.bytes - offset;
    sum_block<Isa, Lanes, 1>(job, offset, (left < kStep ? left : kStep) / sizeof(T));
  }
}

}  // namespace symmem::host::simd
