// The communicators of this process.
#pragma once

#include <memory>

#include "communicator.hpp"

namespace symmem::nccl {

using Shared = std::shared_ptr<Communicator>;

Handles<ncclComm_t, Shared>& communicators();

/// The communicator, which must be ready for calls.
Shared open_communicator(ncclComm_t handle);

/// The same for the calls that make another from it, which take one that has been revoked.
Shared parent_communicator(ncclComm_t handle);

/// Drops a communicator that has lost its handle, unless kernels or graphs may still use its
/// memory. It then waits for a later call of either function.
void release(Shared communicator);
void release_unused();

}  // namespace symmem::nccl
