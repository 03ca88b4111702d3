// PyTorch offers some of the driver's calls only through headers that need the vendor's toolkit.
#pragma once

#include <dlfcn.h>

namespace symmem::pytorch::distributed {

// A call of the driver that PyTorch has loaded, or null. HIP's and CUDA's must agree in their
// parameters and constants.
#ifdef __HIP_PLATFORM_AMD__
inline void* find_driver_call(const char* /*cuda_name*/, const char* hip_name) {
  return dlsym(RTLD_DEFAULT, hip_name);
}
#else
inline void* find_driver_call(const char* cuda_name, const char* /*hip_name*/) {
  return dlsym(dlopen("libcuda.so.1", RTLD_LAZY), cuda_name);
}
#endif

}  // namespace symmem::pytorch::distributed
