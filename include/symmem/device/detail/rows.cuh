// The accesses behind `copy` and `reduce`, which run at full width at any alignment. Not public.
//
// A row is one 16-byte access of each lane of a warp. A thread's rows are a constant apart, so they
// share one address register. Stores are aligned by leaving out a head. If the source is then still
// not aligned, a warp loads the aligned vectors that cover it, and shifts them across its lanes.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/address.cuh>
#include <symmem/device/arch/parameters.hpp>
#include <symmem/device/scope.cuh>
#include <symmem/device/vector.cuh>

namespace symmem::detail {

inline constexpr int kVectorBytes = sizeof(device::Vector);
inline constexpr int kRowBytes = device::Warp::kSize * kVectorBytes;

template <int kRows>
using Rows = device::Array<device::Vector, kRows>;

/// Divides a run into a body of whole vectors, and a head and a tail of less than a sector each.
struct Split {
  unsigned head = 0;
  unsigned tail = 0;
  unsigned shift = 0;  // From an aligned vector to the source's body.
  std::size_t body;

  __device__ Split(device::Address to, device::Address from, std::size_t bytes,
                   device::Alignment known)
      : body(bytes) {
    if (known == device::Alignment::vectors) return;
    shift = (low_bits(from) - low_bits(to)) % kVectorBytes;
    if (low_bits(to) % kVectorBytes != 0) head = -low_bits(to) % arch::kSectorBytes;
    if (head > bytes) head = static_cast<unsigned>(bytes);
    tail = (bytes - head) % kVectorBytes;
    // The loads that cover the body must not pass the source's end.
    if (shift != 0 && bytes - head >= kVectorBytes) tail += kVectorBytes;
    body = bytes - head - tail;
  }

  [[nodiscard]] __device__ bool has_edges() const { return (head | tail) != 0; }

  /// What there is of the body from `start` on, up to `most` bytes.
  [[nodiscard]] __device__ int left(std::size_t start, unsigned most) const {
    return start < body ? static_cast<int>(body - start < most ? body - start : most) : 0;
  }

  /// The aligned bytes that cover so many of the source's.
  [[nodiscard]] __device__ int cover(int bytes) const {
    return shift != 0 && bytes > 0 ? bytes + kVectorBytes : bytes;
  }
};

/// This lane's vectors of the rows that begin less than `left` bytes after `from`.
template <int kRows>
__device__ __forceinline__ Rows<kRows> load_rows(device::Address from, int left) {
  Rows<kRows> rows{};
  const auto load = [&](auto access) {
    const std::byte* first = isa::summed_once(from.pointer);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (row * kRowBytes < left)
        rows[row] = access(device::as<device::Vector>(first + row * kRowBytes));
    }
  };
  if (from.streams) {
    load([](const device::Vector* vector) { return isa::load_streaming(vector); });
  } else {
    load([](const device::Vector* vector) { return *vector; });
  }
  return rows;
}

template <int kRows>
__device__ __forceinline__ void store_rows(device::Address to, const Rows<kRows>& rows, int left) {
  const auto store = [&](auto access) {
    std::byte* first = isa::summed_once(to.pointer);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (row * kRowBytes < left)
        access(device::as<device::Vector>(first + row * kRowBytes), rows[row]);
    }
  };
  if (to.streams) {
    store(isa::store_streaming);
  } else {
    store([](device::Vector* vector, device::Vector row) { *vector = row; });
  }
}

/// The same to each of `to`, `offset` bytes on. The addresses are fetched `kBatch` at a time.
template <int kBatch, int kRows, class To>
__device__ __forceinline__ void store_rows(const To& to, std::size_t offset,
                                           const Rows<kRows>& rows, int left) {
#pragma unroll 1
  for (int first = 0; first < to.count; first += kBatch) {
#pragma unroll
    for (int place = first; place < first + kBatch; ++place) {
      if (place != first && place >= to.count) break;
      store_rows(device::Address(to[place]) + offset, rows, left);
    }
  }
}

/// Moves a whole warp's rows `shift` bytes towards their start, by `kWords` words and a rest.
/// `beyond` is the vector that follows them, in lane 0.
template <int kWords, int kRows>
__device__ __forceinline__ void shift_rows_by(Rows<kRows>& rows, device::Vector beyond,
                                              unsigned shift, unsigned lane) {
  using Words = device::Array<unsigned, 4>;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const auto own = device::bit_cast<Words>(rows[row]);
    const auto below = device::bit_cast<Words>(row + 1 < kRows ? rows[row + 1] : beyond);
    unsigned words[5];
#pragma unroll
    for (int word = 0; word < 5; ++word) {
      const int index = (kWords + word) % 4;
      words[word] = kWords + word < 4 ? own[index]
                                      : device::Warp::shuffle(lane == 0 ? below[index] : own[index],
                                                              static_cast<int>(lane + 1));
    }
    const auto word = [&](int index) {
      return __funnelshift_r(words[index], words[index + 1], 8 * shift);
    };
    rows[row] = {word(0), word(1), word(2), word(3)};
  }
}

template <int kRows>
__device__ __forceinline__ void shift_rows(Rows<kRows>& rows, device::Vector beyond, unsigned shift,
                                           unsigned lane) {
  if (shift < 8) {
    shift < 4 ? shift_rows_by<0>(rows, beyond, shift, lane)
              : shift_rows_by<1>(rows, beyond, shift, lane);
  } else {
    shift < 12 ? shift_rows_by<2>(rows, beyond, shift, lane)
               : shift_rows_by<3>(rows, beyond, shift, lane);
  }
}

/// The low bits in which any of the addresses differs from `other`.
template <class Table>
__device__ unsigned differences(const device::Places<Table>& places, device::Address other) {
  unsigned bits = 0;
#pragma unroll 4
  for (int place = 0; place < places.count; ++place)
    bits |= low_bits(device::Address(places[place])) ^ low_bits(other);
  return bits;
}

/// Whether all the addresses are as far from a vector's start as `other` is.
template <class Table>
__device__ bool are_congruent(const device::Places<Table>& places, device::Address other) {
  return differences(places, other) % kVectorBytes == 0;
}

}  // namespace symmem::detail
