// What kernels need of an instruction set, named by operation and order. Every atomic access has
// system scope and takes an address in global memory. Not public.
#pragma once

#include <symmem/device/arch/parameters.hpp>

#ifdef __HIP__
#include <symmem/device/arch/amd.cuh>
#else
#include <symmem/device/arch/nvidia.cuh>
#endif

#ifdef SYMMEM_PORTABLE
#include <symmem/device/arch/portable.cuh>
#else
#include <symmem/device/arch/nvidia_shortcuts.cuh>
#endif
