#pragma once

#include <cstdint>

#include <symmem/data_type.hpp>
#include <symmem/limits.hpp>
#include <symmem/options.hpp>

#include "plan/signature.hpp"

namespace symmem::plan {

/// `Signature::detail` of a dispatch, a combine, and their halves.
struct RouterDetail {
  bool combines = false;
  bool resolves = false;
  bool weighted = false;  // A dispatch has weights, or a combine has values.
  Quantization quantization = Quantization::none;
  DataType scale_type = DataType::uint8;
  std::uint32_t scale_length = 0;  // Of the caller's scales.

  [[nodiscard]] constexpr std::uint32_t pack() const {
    return scale_length << 10 | static_cast<std::uint32_t>(scale_type) << 6 |
           static_cast<std::uint32_t>(quantization) << 3 | (weighted ? 4 : 0) | (resolves ? 2 : 0) |
           (combines ? 1 : 0);
  }
  static constexpr RouterDetail unpack(std::uint32_t detail) {
    return {(detail & 1) != 0,
            (detail & 2) != 0,
            (detail & 4) != 0,
            static_cast<Quantization>(detail >> 3 & 7),
            static_cast<DataType>(detail >> 6 & 0xF),
            detail >> 10};
  }
};
static_assert(RouterDetail{.scale_length = kMaxScaleLength}.pack() < 1 << Signature::kDetailBits);

}  // namespace symmem::plan
