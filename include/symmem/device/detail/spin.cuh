#pragma once

#include <cstdint>

#include <symmem/device/arch/ptx.cuh>

namespace symmem::detail {

/// symmem's only spin loop. Returns true once `done()` does, and false once `give_up(nanoseconds
/// waited)` does. The latter is asked a few times a millisecond, first with 0, so a short wait
/// never pays for it.
template <class Done, class GiveUp>
__device__ __forceinline__ bool spin_until(Done done, GiveUp give_up) {
  constexpr unsigned kPollsPerCheck = 1024;
  std::uint64_t start = 0;
#pragma unroll 1
  for (unsigned polls = 1; !done(); ++polls) {
    if (polls % kPollsPerCheck == 0) [[unlikely]] {
      const std::uint64_t now = ptx::global_nanoseconds();
      if (start == 0 || now < start) start = now;  // The driver may set the timer back.
      if (give_up(now - start)) return false;
    }
  }
  return true;
}

}  // namespace symmem::detail
