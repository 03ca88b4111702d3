// Gathers one instruction set's loops, at compile time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "backend/host/protocols/simd/fold.hpp"
#include "backend/host/protocols/simd/loops.hpp"
#include "backend/host/protocols/simd/normalize.hpp"
#include "backend/host/protocols/simd/quantize.hpp"
#include "backend/host/protocols/simd/weighted_sum.hpp"

namespace symmem::host::simd {

template <class T>
inline constexpr auto kIndexOf = static_cast<std::size_t>(kDataTypeOf<T>);

/// In the order of `ReduceOp`. Types share a loop wherever sign or width makes no difference.
template <class Isa, class T>
consteval std::array<FoldLoop, Loops::kOps> folds_of() {
  using enum ReduceOp;
  if constexpr (std::is_integral_v<T>) {
    using Unsigned = std::make_unsigned_t<T>;
    using Byte = std::uint8_t;
    return {fold<Isa, Unsigned, sum>, fold<Isa, T, avg>,       fold<Isa, Unsigned, prod>,
            fold<Isa, T, min>,        fold<Isa, T, max>,       fold<Isa, Byte, bit_and>,
            fold<Isa, Byte, bit_or>,  fold<Isa, Byte, bit_xor>};
  } else {
    return {fold<Isa, T, sum>, fold<Isa, T, avg>, fold<Isa, T, prod>, fold<Isa, T, min>,
            fold<Isa, T, max>};
  }
}

template <class Isa, class T>
consteval void add_row_loops(Loops& loops) {
  auto& row = loops.norms[kIndexOf<T>];
  row[kIndexOf<T>] = normalize<Isa, T, T>;
  row[kIndexOf<Float8E4M3>] = normalize<Isa, T, Float8E4M3>;
  row[kIndexOf<Float8E5M2>] = normalize<Isa, T, Float8E5M2>;
  loops.quantizing_norms[kIndexOf<T>] = normalize_and_quantize<Isa, T>;
  loops.weighted_sums[kIndexOf<T>] = weighted_sum<Isa, T>;
  loops.fp8_rows[kIndexOf<T>] = quantize_to_fp8<Isa, T>;
}

template <class Isa>
consteval Loops make_loops() {
  Loops loops;
#define SYMMEM_ROW(name, Storage) loops.folds[kIndexOf<Storage>] = folds_of<Isa, Storage>();
  SYMMEM_FOR_EACH_DATA_TYPE(SYMMEM_ROW)
#undef SYMMEM_ROW
  add_row_loops<Isa, float>(loops);
  add_row_loops<Isa, Float16>(loops);
  add_row_loops<Isa, BFloat16>(loops);
  loops.claim = claim_start<Isa>;
  return loops;
}

}  // namespace symmem::host::simd
