// Loading and storing what packets carry, from and to any memory at any alignment.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/device/arch/isa.cuh>
#include <symmem/device/packet_layout.hpp>
#include <symmem/device/vector.cuh>

namespace symmem::device {

/// One item's data. `Word` is `std::uint32_t` or `std::uint64_t`.
template <class Word>
using Payload = Array<Word, arch::kPacketWords>;

}  // namespace symmem::device

namespace symmem::detail {

/// One item of `kBatch` pieces.
template <class Word, int kBatch>
struct ItemPlaces {
  using Batch = device::Array<device::Payload<Word>, kBatch>;

  std::byte* data;  // Where the item would begin in a piece at offset 0.
  unsigned start;
  device::Array<device::Piece, kBatch> pieces;

  template <int kCount>
  __device__ ItemPlaces(const device::Pieces<kCount>& operand, int first, unsigned item,
                        unsigned shift)
      : start(item / arch::kWarpSize * device::run_bytes(sizeof(Word)) +
              item % arch::kWarpSize * sizeof(Word)) {
    data = operand.data + (start + shift);
#pragma unroll
    for (int index = 0; index < kBatch; ++index) pieces[index] = operand.pieces[first + index];
  }

  /// Calls `visit(piece, word, its first bit, address, whether that exists)` for each `Access`.
  template <class Access, class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
#pragma unroll
    for (int piece = 0; piece < kBatch; ++piece) {
      std::byte* address = data + pieces[piece].offset;
      const auto left = static_cast<int>(pieces[piece].bytes - start);
#pragma unroll
      for (int word = 0; word < static_cast<int>(arch::kPacketWords); ++word) {
#pragma unroll
        for (int byte = 0; byte < static_cast<int>(sizeof(Word)); byte += sizeof(Access)) {
          const int at = word * arch::kWarpSize * sizeof(Word) + byte;
          visit(piece, word, 8 * byte, device::as<Access>(address + at), at < left);
        }
      }
    }
  }

  template <class Access>
  [[nodiscard]] __device__ __forceinline__ Batch load() const {
    Batch batch{};
    for_each<Access>([&](int piece, int word, int bit, const Access* address, bool exists) {
      batch[piece][word] |= isa::load_if(exists, address) << bit;
    });
    return batch;
  }

  template <class Access>
  __device__ __forceinline__ void store(const Batch& batch) const {
    for_each<Access>([&](int piece, int word, int bit, Access* address, bool exists) {
      isa::store_if(exists, address, batch[piece][word] >> bit);
    });
  }

  // A small call is bound by the instructions that one warp fetches, so the narrow accesses lie in
  // functions of their own. They take all by value, and so in registers.

  __device__ __noinline__ static Batch load_narrow(ItemPlaces places, bool halves) {
    return halves ? places.load<std::uint16_t>() : places.load<std::uint8_t>();
  }

  __device__ __noinline__ static void store_narrow(ItemPlaces places, bool halves, Batch batch) {
    halves ? places.store<std::uint16_t>(batch) : places.store<std::uint8_t>(batch);
  }
};

}  // namespace symmem::detail

namespace symmem::device {

/// An item of `kBatch` pieces from `first` on, each `shift` bytes further on. Words of 8 bytes are
/// elements, and so always aligned.
template <class Word, int kBatch, int kCount>
__device__ __forceinline__ Array<Payload<Word>, kBatch> load_items(const Pieces<kCount>& operand,
                                                                   int first, unsigned item,
                                                                   unsigned shift = 0) {
  const detail::ItemPlaces<Word, kBatch> places(operand, first, item, shift);
  if constexpr (sizeof(Word) == 4) {
    if (operand.low_bits % sizeof(Word) != 0) [[unlikely]] {
      if constexpr (arch::kHasWideCalls || kBatch == 1) {
        return places.load_narrow(places, operand.low_bits % 2 == 0);
      } else {
        Array<Payload<Word>, kBatch> batch;
#pragma unroll
        for (int index = 0; index < kBatch; ++index)
          batch[index] = load_items<Word, 1>(operand, first + index, item, shift)[0];
        return batch;
      }
    }
  }
  return places.template load<Word>();
}

template <class Word, int kBatch, int kCount>
__device__ __forceinline__ void store_items(const Pieces<kCount>& operand, int first, unsigned item,
                                            const Array<Payload<Word>, kBatch>& batch,
                                            unsigned shift = 0) {
  const detail::ItemPlaces<Word, kBatch> places(operand, first, item, shift);
  if constexpr (sizeof(Word) == 4) {
    if (operand.low_bits % sizeof(Word) != 0) [[unlikely]] {
      if constexpr (arch::kHasWideCalls || kBatch == 1) {
        places.store_narrow(places, operand.low_bits % 2 == 0, batch);
      } else {
#pragma unroll
        for (int index = 0; index < kBatch; ++index)
          store_items<Word, 1>(operand, first + index, item, {batch[index]}, shift);
      }
      return;
    }
  }
  places.template store<Word>(batch);
}

/// The same for one piece.
template <class Word, int kCount>
__device__ __forceinline__ Payload<Word> load_item(const Pieces<kCount>& operand, int index,
                                                   unsigned item, unsigned shift = 0) {
  return load_items<Word, 1>(operand, index, item, shift)[0];
}

template <class Word, int kCount>
__device__ __forceinline__ void store_item(const Pieces<kCount>& operand, int index, unsigned item,
                                           const Payload<Word>& payload, unsigned shift = 0) {
  store_items<Word, 1>(operand, index, item, {payload}, shift);
}

}  // namespace symmem::device
