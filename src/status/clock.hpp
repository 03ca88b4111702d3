// The two clocks of a status page. All processes of a machine share both.
#pragma once

#include <chrono>
#include <cstdint>

namespace symmem::status {

/// `CLOCK_MONOTONIC`.
inline std::int64_t now_ns() noexcept {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// The processor's constant-rate counter. It times calls, since it takes a third as long to read.
inline std::int64_t cycles() noexcept {
#ifdef __x86_64__
  return static_cast<std::int64_t>(__builtin_ia32_rdtsc());
#else
  std::int64_t count = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(count));
  return count;
#endif
}

// These convert durations. A process's first call measures the counter's rate, which takes 1 ms.
std::int64_t to_ns(std::int64_t cycle_count) noexcept;
std::int64_t to_cycles(std::int64_t nanoseconds) noexcept;

}  // namespace symmem::status
