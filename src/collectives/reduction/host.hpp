#pragma once

#include <symmem/operand.hpp>

#include "backend/host/engine.hpp"
#include "plan/kernel_id.hpp"
#include "plan/reduction.hpp"

namespace symmem::reduction {

/// The host's protocol, for collectives that contain a reduction. The caller holds a
/// `Lockstep::Turn` and a `StandardFloatMode`.
void run_on_host(host::Engine& engine, plan::KernelId kernel, const Operand& input,
                 const Operand& output, const plan::Reduction& plan);

}  // namespace symmem::reduction
