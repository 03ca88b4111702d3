// The toolkit that symmem's collectives are written on, for yours. It is experimental: a later
// release may change it. docs/reference/toolkit.md describes it.
#pragma once

#include <symmem/device/access.cuh>
#include <symmem/device/kernel.cuh>
#include <symmem/device/low_latency.cuh>
#include <symmem/device/negotiation.cuh>
#include <symmem/device/reduction.cuh>
#include <symmem/device/session.cuh>
#include <symmem/device/session_barrier.cuh>
#include <symmem/device/split_call.cuh>
#include <symmem/device/staging.cuh>
