#pragma once

#include <vector>

#include <symmem/options.hpp>

#include "communicator.hpp"

namespace symmem::nccl {

/// Turns a communicator's messages of one NCCL group, all counted in bytes, into calls of
/// `Group::send_recv`. Throws if they can never complete, or if there is no memory for a copy.
Work plan_transfer(Communicator& communicator, std::vector<Send> sends, std::vector<Recv> receives);

}  // namespace symmem::nccl
