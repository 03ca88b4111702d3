#pragma once

#define SYMMEM_API __attribute__((visibility("default")))

#if defined(__CUDACC__) || defined(__HIP__)
#define SYMMEM_HOST_DEVICE __host__ __device__
#else
#define SYMMEM_HOST_DEVICE
#endif
