#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include <symmem/attributes.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's own names.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace symmem {

// Storage for the narrow floats, for code that has no such types of its own.
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};
struct Float8E4M3 {
  std::uint8_t bits;
};
struct Float8E5M2 {
  std::uint8_t bits;
};

/// The one table of data types: `ROW(enumerator, storage type)`. Their order means nothing.
/// `float8_e4m3` is the OCP format, with no infinities and a largest value of 448.
#define SYMMEM_FOR_EACH_DATA_TYPE(ROW)   \
  ROW(float64, double)                   \
  ROW(float32, float)                    \
  ROW(float16, ::symmem::Float16)        \
  ROW(bfloat16, ::symmem::BFloat16)      \
  ROW(float8_e4m3, ::symmem::Float8E4M3) \
  ROW(float8_e5m2, ::symmem::Float8E5M2) \
  ROW(int8, std::int8_t)                 \
  ROW(uint8, std::uint8_t)               \
  ROW(int32, std::int32_t)               \
  ROW(uint32, std::uint32_t)             \
  ROW(int64, std::int64_t)               \
  ROW(uint64, std::uint64_t)

#define SYMMEM_ROW(name, Storage) name,
enum class DataType : std::uint8_t { SYMMEM_FOR_EACH_DATA_TYPE(SYMMEM_ROW) };
#undef SYMMEM_ROW

/// Every data type. Their values are the indices of this array.
#define SYMMEM_ROW(name, Storage) DataType::name,
inline constexpr std::array kAllDataTypes{SYMMEM_FOR_EACH_DATA_TYPE(SYMMEM_ROW)};
#undef SYMMEM_ROW

/// Bytes in one element; 0 for a value that names no type.
SYMMEM_HOST_DEVICE constexpr std::size_t size_of(DataType type) noexcept {
  switch (type) {
#define SYMMEM_ROW(name, Storage) \
  case DataType::name: return sizeof(Storage);
    SYMMEM_FOR_EACH_DATA_TYPE(SYMMEM_ROW)  // NOLINT(bugprone-branch-clone)
#undef SYMMEM_ROW
  }
  return 0;
}

SYMMEM_HOST_DEVICE constexpr bool is_integer(DataType type) noexcept {
  switch (type) {
#define SYMMEM_ROW(name, Storage) \
  case DataType::name: return std::is_integral_v<Storage>;
    SYMMEM_FOR_EACH_DATA_TYPE(SYMMEM_ROW)  // NOLINT(bugprone-branch-clone)
#undef SYMMEM_ROW
  }
  return false;
}

SYMMEM_API std::string_view to_string(DataType type) noexcept;

/// Takes the enumerators' names and the usual short forms (`bf16`, `FP32`, `half`), in any case.
SYMMEM_API DataType parse_data_type(std::string_view text);

namespace detail {

template <class T, class... Candidates>
concept OneOf = (std::same_as<std::remove_cv_t<T>, Candidates> || ...);

}  // namespace detail

/// The C++ types that collectives take. `std::byte` counts as `uint8`.
template <class T>
concept Element =
    detail::OneOf<T, double, float, Float16, __half, BFloat16, __nv_bfloat16, Float8E4M3,
                  __nv_fp8_e4m3, Float8E5M2, __nv_fp8_e5m2, signed char, unsigned char, std::byte,
                  int, unsigned, long, unsigned long, long long, unsigned long long>;

template <Element T>
inline constexpr DataType kDataTypeOf = [] {
  using detail::OneOf;
  if (OneOf<T, double>) return DataType::float64;
  if (OneOf<T, float>) return DataType::float32;
  if (OneOf<T, Float16, __half>) return DataType::float16;
  if (OneOf<T, BFloat16, __nv_bfloat16>) return DataType::bfloat16;
  if (OneOf<T, Float8E4M3, __nv_fp8_e4m3>) return DataType::float8_e4m3;
  if (OneOf<T, Float8E5M2, __nv_fp8_e5m2>) return DataType::float8_e5m2;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DataType::int8 : DataType::uint8;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? DataType::int32 : DataType::uint32;
  return std::is_signed_v<T> ? DataType::int64 : DataType::uint64;
}();

}  // namespace symmem
