#pragma once

#include <cstddef>

#include <symmem/device/vector.cuh>

namespace symmem::device {

/// What a caller knows of a copy or a fold. With `vectors`, every address and length is a multiple
/// of 16, which leaves out most of the code.
enum class Alignment { any, vectors };

/// What `copy` and `reduce` make of a pointer.
struct Address {
  std::byte* pointer;
  bool streams;  ///< Global memory that is touched once, and should not push staging out of L2.

  // NOLINTNEXTLINE(google-explicit-constructor): any pointer is one.
  __device__ Address(const void* address, bool touched_once = false)
      : pointer(static_cast<std::byte*>(const_cast<void*>(address))), streams(touched_once) {}

  __device__ static Address streaming(const void* address) { return {global(address), true}; }

  __device__ Address operator+(std::size_t bytes) const { return {pointer + bytes, streams}; }
};

__device__ inline unsigned low_bits(Address address) { return low_bits(address.pointer); }

}  // namespace symmem::device
