// The memory that a call names, and how its operands may lie towards each other.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <symmem/span.hpp>

#include "base/checked.hpp"
#include "base/fail.hpp"
#include "plan/partition.hpp"

namespace symmem::runtime {

/// A span of a known type that is aligned and fits in the address space. The default one stands for
/// an operand that this rank does not have.
struct Region {
  std::byte* data = nullptr;
  std::size_t count = 0;
  std::size_t bytes = 0;
  DataType type = DataType::uint8;
  std::string_view name = {};

  template <class Void>
  static Region checked(const BasicAnySpan<Void>& span, std::string_view name);

  [[nodiscard]] std::uintptr_t begin() const { return reinterpret_cast<std::uintptr_t>(data); }
  [[nodiscard]] std::uintptr_t end() const { return begin() + bytes; }

  [[nodiscard]] bool overlaps(const Region& other) const {
    return larger(begin(), other.begin()) < smaller(end(), other.end());
  }
};

template <class Void>
Region Region::checked(const BasicAnySpan<Void>& span, std::string_view name) {
  const std::size_t element = size_of(span.type);
  require(element != 0, name, " has the unknown data type ", static_cast<int>(span.type));

  // Inputs and outputs share one type from here on. Nothing writes through an input.
  const Region region{
      static_cast<std::byte*>(const_cast<void*>(static_cast<const void*>(span.data))), span.count,
      checked_product(span.count, element, name), span.type, name};
  if (region.bytes == 0) return region;

  require(region.data != nullptr, name, " is a null pointer to ", span.count, " elements");
  require((region.begin() & (element - 1)) == 0, name, " is not aligned to the ", element,
          " bytes of ", span.type);
  require(region.begin() < region.end(), name, " runs past the end of the address space");
  return region;
}

inline void require_same_type(const Region& a, const Region& b) {
  require(a.type == b.type, a.name, " is ", a.type, ", but ", b.name, " is ", b.type);
}

/// The same type and count.
inline void require_alike(const Region& a, const Region& b) {
  require_same_type(a, b);
  require(a.count == b.count, a.name, " has ", a.count, " elements, but ", b.name, " has ",
          b.count);
}

inline void require_count(const Region& region, std::size_t count) {
  require(region.count == count, region.name, " has ", region.count, " elements, but needs ",
          count);
}

inline void require_disjoint(const Region& a, const Region& b) {
  require(!a.overlaps(b), a.name, " overlaps ", b.name);
}

/// Whether `part` is exactly `place` within `whole`. Any other overlap throws.
inline bool in_place(const Region& part, const Region& whole, Range place) {
  if (!part.overlaps(whole)) return false;
  require(part.begin() == whole.begin() + place.offset && part.bytes == place.bytes, part.name,
          " partly overlaps ", whole.name, ": to work in place it must be the ", place.bytes,
          " bytes at offset ", place.offset);
  return true;
}

inline bool in_place(const Region& a, const Region& b) { return in_place(a, b, {0, b.bytes}); }

}  // namespace symmem::runtime
