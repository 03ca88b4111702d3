#pragma once

#include "plan/signature.hpp"

namespace symmem::gpu {

/// Shows a call in profilers, as its operation and kernel: `all_reduce two_shot_ll`.
class NvtxRange {
 public:
  explicit NvtxRange(const plan::Signature& signature);
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();
};

}  // namespace symmem::gpu
