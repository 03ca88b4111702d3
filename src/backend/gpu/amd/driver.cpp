#include "backend/gpu/driver/driver.hpp"

#include <map>
#include <string_view>

#include "base/fail.hpp"

namespace symmem::gpu {
namespace {

ErrorCode error_code(hipError_t result) {
  switch (result) {
    case hipErrorOutOfMemory: return ErrorCode::out_of_memory;
    case hipErrorNotSupported:
    case hipErrorNoDevice:
    case hipErrorNoBinaryForGpu:
    case hipErrorPeerAccessUnsupported: return ErrorCode::unsupported;
    case hipErrorHostMemoryAlreadyRegistered:
    case hipErrorStreamCaptureImplicit:
    case hipErrorStreamCaptureUnsupported: return ErrorCode::invalid_argument;
    default: return ErrorCode::system;
  }
}

template <class Signature>
void resolve(Signature*& function, const char* name, Driver::Lookup lookup) {
  function = reinterpret_cast<Signature*>(lookup(name));
}

template <class Signature>
void* address_of_call(Signature* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

template <>
std::string Outcome::describe() const {
  return concat(call, ": ", driver->hipGetErrorName(result));
}

template <>
void Outcome::raise() const {
  throw Error(error_code(result), describe());
}

void clear_last_error(const Driver& driver) noexcept {
  static_cast<void>(driver.hipGetLastError());
}

Driver::Driver(Lookup lookup) {
#define SYMMEM_RESOLVE(member, call, signature) resolve((member).function, #call, lookup);
  SYMMEM_DRIVER_CALLS(SYMMEM_RESOLVE)
#undef SYMMEM_RESOLVE
  resolve(hipGetErrorName, "hipGetErrorName", lookup);
  resolve(hipGetLastError, "hipGetLastError", lookup);

  hipRuntimeGetVersion(&version);
  if (version < hip_version(6, 3)) {
    fail(ErrorCode::unsupported, "the HIP runtime is of ROCm ", version / hip_version(1, 0), ".",
         version % hip_version(1, 0) / hip_version(0, 1), ", but symmem needs 6.3 or later");
  }
}

// The kernels register themselves with the runtime as the library loads, so it is linked anyway.
void* find_in_installed_driver(const char* name) {
#define SYMMEM_LIST(member, call, signature) {#call, address_of_call<signature>(&::call)},
  static const std::map<std::string_view, void*> calls{
      {"hipGetErrorName", address_of_call(&::hipGetErrorName)},
      {"hipGetLastError", address_of_call(&::hipGetLastError)},
      SYMMEM_DRIVER_CALLS(SYMMEM_LIST)};
#undef SYMMEM_LIST
  return calls.at(name);
}

}  // namespace symmem::gpu
