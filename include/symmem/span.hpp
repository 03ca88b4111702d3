// Views of memory that may live on a GPU. None owns what it points to.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <type_traits>

#include <symmem/data_type.hpp>
#include <symmem/error.hpp>

namespace symmem {

/// Like `std::span`, but bounds-checked, and with element access only through `host()`.
template <class T>
class Span {
 public:
  Span() = default;
  Span(T* data, std::size_t size, bool host_accessible) noexcept
      : data_(data), size_(size), host_accessible_(host_accessible) {}

  /// A template, since nvcc would warn that a `Span<const T>` converts to itself.
  template <class Const>
    requires(std::is_same_v<Const, const T> && !std::is_const_v<T>)
  operator Span<Const>() const noexcept {
    return {data_, size_, host_accessible_};
  }

  [[nodiscard]] T* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return size_ * sizeof(T); }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }

  [[nodiscard]] Span subspan(std::size_t offset, std::size_t count) const {
    if (offset > size_ || count > size_ - offset) {
      throw Error(ErrorCode::invalid_argument, "subspan: " + std::to_string(count) +
                                                   " elements at offset " + std::to_string(offset) +
                                                   " do not fit in " + std::to_string(size_));
    }
    return {data_ + offset, count, host_accessible_};
  }

  [[nodiscard]] Span subspan(std::size_t offset) const {
    return subspan(offset, offset < size_ ? size_ - offset : 0);
  }

  /// The elements, for the CPU to load and store. Throws for GPU memory.
  [[nodiscard]] std::span<T> host() const {
    if (!host_accessible_) {
      throw Error(ErrorCode::invalid_argument,
                  "host: this span is GPU memory; move its data with Device::copy");
    }
    return {data_, size_};
  }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
  bool host_accessible_ = true;
};

/// A span whose element type is a run-time value. Use `AnySpan` and `AnyConstSpan`.
template <class Void>
struct BasicAnySpan {
  Void* data = nullptr;
  std::size_t count = 0;
  DataType type = DataType::uint8;

  BasicAnySpan() = default;
  BasicAnySpan(Void* pointer, std::size_t elements, DataType element_type) noexcept
      : data(pointer), count(elements), type(element_type) {}

  template <Element T>
    requires std::is_convertible_v<T*, Void*>
  BasicAnySpan(Span<T> span) noexcept : BasicAnySpan(span.data(), span.size(), kDataTypeOf<T>) {}

  template <Element T, std::size_t Extent>
    requires std::is_convertible_v<T*, Void*>
  BasicAnySpan(std::span<T, Extent> span) noexcept
      : BasicAnySpan(span.data(), span.size(), kDataTypeOf<T>) {}

  template <class Other>
    requires std::is_convertible_v<Other*, Void*>
  BasicAnySpan(BasicAnySpan<Other> other) noexcept
      : BasicAnySpan(other.data, other.count, other.type) {}
};

using AnySpan = BasicAnySpan<void>;
using AnyConstSpan = BasicAnySpan<const void>;

}  // namespace symmem
