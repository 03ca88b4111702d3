// Plain values that describe a collective's memory to its kernel.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/arithmetic.hpp>
#include <symmem/attributes.hpp>

namespace symmem {

/// An input or output. Peers use it in place only if every rank names the same buffer: each then
/// knows that it still has the mapping. Offsets may differ.
struct Operand {
  std::byte* data = nullptr;
  std::uint64_t buffer = 0;            ///< The same number on all ranks; 0 for ordinary memory.
  std::size_t offset = 0;              ///< Of `data` within the buffer.
  std::byte* const* copies = nullptr;  ///< The buffer's address on each rank, in device memory.
  std::byte* multicast = nullptr;      ///< The multicast address of `data`, if it has one.

  /// The operand from `bytes` on.
  SYMMEM_HOST_DEVICE Operand operator+(std::size_t bytes) const {
    return {data + bytes, buffer, offset + bytes, copies,
            multicast != nullptr ? multicast + bytes : nullptr};
  }
};

/// An operand that its kernel only reads, so that peers may read it in place meanwhile. A launch
/// makes one from `reads(span)` alone.
struct Input : Operand {
  Input() = default;
  SYMMEM_HOST_DEVICE explicit Input(const Operand& operand) : Operand(operand) {}

  friend SYMMEM_HOST_DEVICE Input operator+(const Input& input, std::size_t bytes) {
    return Input(input.operator+(bytes));
  }
};

/// Bytes within an operand.
struct Range {
  std::size_t offset = 0;
  std::size_t bytes = 0;

  /// What there is of this range from `skip` to `skip + at_most`.
  [[nodiscard]] SYMMEM_HOST_DEVICE constexpr Range part(std::size_t skip,
                                                        std::size_t at_most) const {
    const std::size_t first = smaller(skip, bytes);
    return {offset + first, smaller(at_most, bytes - first)};
  }
};

}  // namespace symmem
