// The device layer's own kernels. Each runs as one thread and takes one of these structs.
#pragma once

#include <cstdint>

#include <symmem/device/detail/state.hpp>

namespace symmem::gpu {

struct WriteValue {
  void* address;
  std::uint64_t value;
  bool wide;  // 64 bits rather than 32.
};

struct WaitReport;

struct WaitValue {
  const void* address;
  std::uint64_t value;
  bool wide;
  bool exact;  // Equal, rather than at least.
  std::uint64_t timeout_ns;
  WaitReport* report;
};

/// What a `WaitValue` that timed out leaves in host memory.
struct WaitReport {
  detail::HostLink host;
  WaitValue wait;
  std::uint64_t seen;
  std::uint32_t timed_out;  // Stored last, with release order.
};

/// Has the NVSwitch add every rank's float at one multicast address (NVLS).
struct KnownSum {
  const float* multicast;
  float* sum;
};

const void* write_value_kernel();
const void* wait_value_kernel();
const void* known_sum_kernel();

}  // namespace symmem::gpu
