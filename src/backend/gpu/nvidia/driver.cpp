#include "backend/gpu/driver/driver.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <string_view>

#include "base/fail.hpp"

namespace symmem::gpu {
namespace {

ErrorCode error_code(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY: return ErrorCode::out_of_memory;
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_NOT_PERMITTED:
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_PEER_ACCESS_UNSUPPORTED: return ErrorCode::unsupported;
    case CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED:
    case CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
    case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED: return ErrorCode::invalid_argument;
    default: return ErrorCode::system;
  }
}

/// The runtime and the driver give the errors that they share the same numbers.
CUresult function_of_symbol(CUfunction* function, const void* symbol) {
  return static_cast<CUresult>(::cudaGetFuncBySymbol(function, symbol));
}

/// An older driver answers every look-up with "invalid argument", or with "insufficient driver".
void require_recent_driver() {
#if CUDART_VERSION >= 13000
  constexpr int kNeeded = 13000;
  constexpr std::string_view kRemedy = "driver 580 or later (CUDA 13.0)";
#else
  constexpr int kNeeded = 12040;
  constexpr std::string_view kRemedy = "driver 550 or later (CUDA 12.4)";
#endif
  int version = 0;
  if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0) {
    fail(ErrorCode::unsupported, "no NVIDIA driver is installed; this build of symmem needs ",
         kRemedy);
  }
  if (version < kNeeded) {
    fail(ErrorCode::unsupported, "the NVIDIA driver is for CUDA ", version / 1000, ".",
         version % 1000 / 10, ", but this build of symmem needs ", kRemedy);
  }
}

template <class Signature>
void resolve(Entry<Signature>& entry, Driver::Lookup lookup) {
  entry.function = reinterpret_cast<Signature*>(lookup(entry.name));
}

}  // namespace

template <>
std::string Outcome::describe() const {
  const char* name = nullptr;
  return driver->cuGetErrorName.attempt(result, &name)
             ? concat(call, ": ", name)
             : concat(call, ": CUDA error ", static_cast<int>(result));
}

template <>
void Outcome::raise() const {
  throw Error(error_code(result), describe());
}

Driver::Driver(Lookup lookup) : find(lookup) {
#define SYMMEM_RESOLVE(call) resolve(call, lookup);
  SYMMEM_DRIVER_CALLS(SYMMEM_RESOLVE)
#undef SYMMEM_RESOLVE
  resolve(cuStreamGetCaptureInfo, lookup);
  resolve(cudaGetFuncBySymbol, lookup);
}

VendorState::VendorState(const Driver& driver, CUdevice device) : green_contexts(driver) {
  int domains = 0;
  driver.cuDeviceGetAttribute(&domains, CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT, device);
  has_domains = domains > 1;
}

void* find_in_installed_driver(const char* name) {
  if (std::string_view(name) == "cudaGetFuncBySymbol") {
    return reinterpret_cast<void*>(&function_of_symbol);
  }
  if (std::string_view(name).starts_with("nvml")) {
    static void* const nvml = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    return nvml != nullptr ? ::dlsym(nvml, name) : nullptr;
  }
  require_recent_driver();

  // Later versions give some of the names other parameters, so the version is pinned.
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  const cudaError_t result =
      cudaGetDriverEntryPointByVersion(name, &address, 12040, cudaEnableLegacyStream, nullptr);
#else
  const cudaError_t result =
      cudaGetDriverEntryPoint(name, &address, cudaEnableLegacyStream, nullptr);
#endif
  if (result != cudaSuccess) {
    fail(ErrorCode::unsupported, "the CUDA driver is unusable: ", cudaGetErrorString(result));
  }
  if (address == nullptr) {
    fail(ErrorCode::unsupported, "the CUDA driver lacks ", name, "; symmem needs 12.4 or later");
  }
  return address;
}

}  // namespace symmem::gpu
