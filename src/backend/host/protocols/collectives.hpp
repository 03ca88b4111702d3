// The host's collectives. The caller holds a `Lockstep::Turn`, and for arithmetic a
// `StandardFloatMode`.
#pragma once

#include <cstddef>
#include <span>

#include "backend/engine.hpp"
#include "backend/host/protocols/lockstep.hpp"
#include "backend/host/protocols/simd/loops.hpp"
#include "plan/exchange.hpp"
#include "plan/reduction.hpp"
#include "plan/thresholds.hpp"

namespace symmem::host {

struct Context {
  Lockstep& lockstep;
  const Loops& loops;
  const plan::Thresholds& thresholds;
};

void reduce(const Context& context, const Operand& input, const Operand& output,
            const plan::Reduction& reduction);

void exchange(const Context& context, const backend::Collective& call,
              const plan::Exchange& exchange);

void exchange_uneven(const Context& context, const backend::Collective& call,
                     const backend::UnevenExchange& exchange);

/// `sums` is private scratch memory for at least one row.
void reduce_and_normalize(const Context& context, const backend::Collective& call,
                          const backend::Norm& norm, std::span<std::byte> sums);

}  // namespace symmem::host
