#pragma once

#include "backend/call.hpp"
#include "backend/form.hpp"
#include "collectives/list.hpp"
#include "plan/reduction.hpp"

namespace symmem::reduction {

/// Runs all-reduce, reduce, reduce-scatter and a two-shot broadcast in shared memory.
class Form : public backend::Form {
 public:
  static constexpr plan::Operation kKey = plan::Operation::all_reduce;

  virtual void run(const backend::Collective& call, const plan::Reduction& plan) = 0;
};

}  // namespace symmem::reduction
