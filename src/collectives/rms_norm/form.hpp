#pragma once

#include <cstddef>

#include "backend/call.hpp"
#include "backend/form.hpp"
#include "collectives/list.hpp"

namespace symmem::rms_norm {

/// The rest of `RmsNormOperands`. The signature has the input's type and the kernel.
struct Norm {
  const std::byte* residual;
  const std::byte* weight;
  std::byte* residual_out;
  const float* scale;  // May be null.
  std::size_t tokens;
  std::size_t hidden;
  float epsilon;
  DataType output_type;
};

/// Runs the fused all-reduce, residual add and RMSNorm.
class Form : public backend::Form {
 public:
  static constexpr plan::Operation kKey = plan::Operation::all_reduce_rms_norm;

  virtual void run(const backend::Collective& call, const Norm& norm) = 0;
};

}  // namespace symmem::rms_norm
