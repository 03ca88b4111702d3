#include "backend/gpu/driver/kernels.hpp"

#include <symmem/device/detail/host_link.cuh>
#include <symmem/device/detail/spin.cuh>
#include <symmem/device/flag.cuh>
#include <symmem/device/multimem.cuh>

namespace symmem::gpu {
namespace {

template <device::Flag T>
__device__ void store(const WriteValue& write) {
  device::store_flag(static_cast<T*>(write.address), static_cast<T>(write.value),
                     std::memory_order_release);
}

template <device::Flag T>
__device__ void wait_for(const WaitValue& wait) {
  const auto wanted = static_cast<T>(wait.value);
  T seen = 0;
  const auto satisfied = [&] {
    seen = device::load_flag(static_cast<const T*>(wait.address), std::memory_order_acquire);
    return wait.exact ? seen == wanted : device::has_reached(seen, wanted);
  };
  WaitReport& report = *wait.report;
  detail::Deadline deadline;
  const auto late = [&](std::uint64_t waited_ns) {
    return deadline.has_passed(report.host, waited_ns, wait.timeout_ns);
  };
  if (detail::spin_until(satisfied, late)) return;

  // Keep an earlier report until the host has taken it. The acquire load and the release store pair
  // with those of `Timeouts` in stream.cpp.
  if (device::load_flag(&report.timed_out, std::memory_order_acquire) == 0) {
    report.wait = wait;
    report.seen = seen;
    device::store_flag(&report.timed_out, 1, std::memory_order_release);
  }
  detail::hold(report.host, device::load_flag(&report.host.holding, std::memory_order_relaxed) + 1);
}

__global__ void write_value(WriteValue parameter) {
  parameter.wide ? store<std::uint64_t>(parameter) : store<std::uint32_t>(parameter);
}

__global__ void wait_value(WaitValue parameter) {
  parameter.wide ? wait_for<std::uint64_t>(parameter) : wait_for<std::uint32_t>(parameter);
}

// Built without multimem it leaves the sum at zero, which fails the check.
__global__ void known_sum([[maybe_unused]] KnownSum parameter) {
  if constexpr (device::multimem::kAvailable) {
    device::multimem::fence();
    *parameter.sum = device::multimem::load_sum(parameter.multicast);
  }
}

}  // namespace

const void* write_value_kernel() { return reinterpret_cast<const void*>(&write_value); }
const void* wait_value_kernel() { return reinterpret_cast<const void*>(&wait_value); }
const void* known_sum_kernel() { return reinterpret_cast<const void*>(&known_sum); }

}  // namespace symmem::gpu
