#pragma once

#include "backend/call.hpp"
#include "backend/form.hpp"
#include "collectives/list.hpp"
#include "plan/exchange.hpp"

namespace symmem::exchange {

/// Runs all-gather, broadcast, gather, scatter and all-to-all.
class Form : public backend::Form {
 public:
  static constexpr plan::Operation kKey = plan::Operation::all_gather;

  virtual void run(const backend::Collective& call, const plan::Exchange& plan) = 0;
};

}  // namespace symmem::exchange
