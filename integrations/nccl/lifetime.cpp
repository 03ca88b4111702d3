// The calls that end communicators, and the one that asks how they fare.
#include <chrono>
#include <exception>
#include <optional>
#include <thread>

#include "batch.hpp"
#include "result.hpp"

namespace symmem::nccl {
namespace {

/// CUDA lets go of a destroyed graph in its own time. A program may reset the device next, so the
/// communicator should be gone by then.
void outwait_destroyed_graphs(const Communicator& communicator) {
  for (int waited = 0; waited < 200 && communicator.in_use(); ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

/// `Communicator::in_progress`, but throws if another communicator has a lasting hold. This one's
/// calls may be queued behind that hold, and CUDA cannot say whether they are.
bool in_progress(const Communicator& communicator) {
  if (!communicator.in_progress()) return false;
  if (!communicator.is_ending()) return true;
  for (const Shared& other : communicators().all()) {
    if (const std::optional<Error> fault = other->lasting_hold()) {
      fail(ncclRemoteError, "its calls may be queued behind those of another communicator, ",
           "which has failed and awaits ncclCommAbort: ", fault->what());
    }
  }
  return true;
}

/// Waits for the calls of a communicator that is ending. If they fail it throws, and their hold
/// stays.
void await_calls(const Communicator& communicator) {
  while (communicator.has_unfinished_calls() && in_progress(communicator)) {
    drive_networks();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void finalize(Communicator& communicator) {
  communicator.require_open();
  communicator.close();
  if (!communicator.identity().config.blocking) return;
  await_calls(communicator);
  std::ignore = communicator.in_progress();
}

/// Aborts calls that cannot finish, since the program will have no handle to do so. It then throws
/// their fault.
void destroy(ncclComm_t handle) {
  const Shared communicator = communicators().get(handle);
  communicator->close();
  std::exception_ptr fault;
  try {
    await_calls(*communicator);  // Another thread can still abort it meanwhile.
  } catch (...) {
    fault = std::current_exception();
    communicator->interrupt();
  }
  communicators().take(handle);
  outwait_destroyed_graphs(*communicator);
  release(communicator);
  if (fault) std::rethrow_exception(fault);
}

}  // namespace
}  // namespace symmem::nccl

using namespace symmem;
using namespace symmem::nccl;

extern "C" {

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return guarded(__func__, [&] {
    const Shared communicator = communicators().get(comm);
    ncclResult_t& result = out(state, "the state");
    try {
      result = in_progress(*communicator) ? ncclInProgress : ncclSuccess;
    } catch (...) {
      result = report("ncclCommGetAsyncError", std::current_exception());
    }
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return batched(__func__, [&](Batch& batch) {
    const Shared communicator = open_communicator(comm);
    if (!communicator->identity().config.blocking) batch.note_in_progress();
    batch.add_closing([=] { finalize(*communicator); });
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return batched(__func__, [&](Batch& batch) {
    communicators().get(comm);
    batch.add_closing([=] { destroy(comm); });
  });
}

// It never waits, so there is nothing to gain from grouping it.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return guarded(__func__, [&] {
    const Shared communicator = communicators().take(comm);
    communicator->close();
    communicator->interrupt();
    release(communicator);
  });
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags) {
  if (comm == nullptr) return ncclSuccess;
  return batched(__func__, [&](Batch& batch) {
    const Shared communicator = open_communicator(comm);
    require(flags == NCCL_REVOKE_DEFAULT, "unknown flags ", flags);
    communicator->revoke();
    if (communicator->identity().config.blocking) {
      batch.add_closing([=] { await_calls(*communicator); });
    } else {
      batch.note_in_progress();
    }
  });
}

}  // extern "C"
