#include "result.hpp"

#include <strings.h>

#include <array>
#include <cstdio>
#include <new>
#include <string>
#include <system_error>

#include <symmem/error.hpp>

#include "environment.hpp"

namespace symmem::nccl {
namespace {

// It has no destructor, since programs destroy communicators as they exit.
thread_local std::array<char, 2048> last_error = {};

/// As in NCCL, every level of `NCCL_DEBUG` above `VERSION` prints errors.
bool prints_errors() {
  const std::string level(variable("NCCL_DEBUG"));
  const auto is = [&](const char* name) { return strcasecmp(level.c_str(), name) == 0; };
  return !is("") && !is("NONE") && !is("VERSION");
}

ncclResult_t result_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument: return ncclInvalidArgument;
    case ErrorCode::unsupported:
    case ErrorCode::mismatch: return ncclInvalidUsage;
    case ErrorCode::out_of_memory: return ncclUnhandledCudaError;
    case ErrorCode::timeout:
    case ErrorCode::peer_lost:
    case ErrorCode::aborted: return ncclRemoteError;
    case ErrorCode::system: return ncclSystemError;
  }
  return ncclInternalError;
}

}  // namespace

ncclResult_t report(const char* function, const std::exception_ptr& error) noexcept {
  const auto keep = [&](ncclResult_t result, const std::exception& cause) {
    std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, cause.what());
    if (prints_errors()) std::fprintf(stderr, "symmem: %s\n", last_error.data());
    return result;
  };
  try {
    std::rethrow_exception(error);
  } catch (const Failure& cause) {
    return keep(cause.result(), cause);
  } catch (const Error& cause) {
    return keep(result_for(cause.code()), cause);
  } catch (const std::system_error& cause) {
    return keep(ncclSystemError, cause);
  } catch (const std::bad_alloc& cause) {
    return keep(ncclSystemError, cause);
  } catch (const std::exception& cause) {
    return keep(ncclInternalError, cause);
  }
}

}  // namespace symmem::nccl

using namespace symmem::nccl;

extern "C" {

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_error.data(); }

void ncclResetDebugInit() {}

// Many programs print nothing else, so these say where the rest is.
const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess: return "success";
    case ncclUnhandledCudaError:
      return "CUDA failed or is out of memory (NCCL_DEBUG=WARN says more)";
    case ncclSystemError: return "a system or driver call failed (NCCL_DEBUG=WARN says more)";
    case ncclInternalError: return "a bug in symmem (NCCL_DEBUG=WARN says more)";
    case ncclInvalidArgument: return "an argument is invalid (NCCL_DEBUG=WARN says more)";
    case ncclInvalidUsage: return "a call is misused or unsupported (NCCL_DEBUG=WARN says more)";
    case ncclRemoteError: return "a rank is lost, late or has aborted (NCCL_DEBUG=WARN says more)";
    case ncclInProgress: return "still in progress";
    case ncclTimeout: return "a wait has timed out";
    default: return "not a result of NCCL's";
  }
}

}  // extern "C"
