#pragma once

#include "backend/call.hpp"
#include "backend/form.hpp"
#include "collectives/list.hpp"

namespace symmem::barrier {

/// Meets every rank, and compares their signatures. It ignores which kernel they name.
class Form : public backend::Form {
 public:
  static constexpr plan::Operation kKey = plan::Operation::barrier;

  virtual void run(const backend::Call& call) = 0;
};

}  // namespace symmem::barrier
