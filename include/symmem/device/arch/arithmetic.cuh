// Operations on floats, each rounded to nearest even on its own. Not public.
#pragma once

#include <symmem/device/arch/isa.cuh>

#ifndef __HIP__
#include <symmem/device/arch/nvidia_arithmetic.cuh>
#endif

#ifdef SYMMEM_PORTABLE
#include <symmem/device/arch/portable_arithmetic.hpp>
#endif
