// The adapter's only kernels. They need nothing of PyTorch, so they are compiled with symmem, and
// the user's machine needs no nvcc.

#include <symmem/device/flag.cuh>
#include <symmem/device/wait.cuh>

#include "flag_calls.hpp"

#ifdef __HIP__
#define SYMMEM_RUNTIME(name) hip##name
#else
#define SYMMEM_RUNTIME(name) cuda##name
#endif

namespace symmem::pytorch::symmetric {
namespace {

__device__ bool await_value(const GroupHandle& group, int peer, const std::uint32_t& slot,
                            std::uint32_t value) {
  return device::wait_until(
      group, peer, [&] { return device::load_flag(&slot, std::memory_order_acquire) == value; });
}

/// A thread for each rank. Only the sender writes a lowered slot and only the receiver a raised
/// one, and each runs its calls one at a time. So loads and stores do, where a compare-and-swap by
/// two GPUs would not be atomic over PCIe.
__global__ void exchange_kernel(const __grid_constant__ PadCall call) {
  const auto peer = static_cast<int>(threadIdx.x);
  if (call.receivers.contains(peer)) {
    if (!await_value(call.group, peer, call.slot_to(peer), kLowered)) return;
    // Pairs with the receiver's acquire load below.
    device::store_flag(&call.slot_to(peer), kRaised, std::memory_order_release);
  }
  if (call.senders.contains(peer)) {
    if (!await_value(call.group, peer, call.slot_from(peer), kRaised)) return;
    // It tells the sender only that the slot is free, so it orders nothing.
    device::store_flag(&call.slot_from(peer), kLowered, std::memory_order_relaxed);
  }
}

__global__ void await_kernel(const __grid_constant__ FlagWait wait) {
  await_value(wait.group, wait.group.rank, *wait.flag, kRaised);
}

const char* failure(SYMMEM_RUNTIME(Error_t) result) {
  return result == SYMMEM_RUNTIME(Success) ? nullptr : SYMMEM_RUNTIME(GetErrorString)(result);
}

template <class Call>
const char* launch(void (*kernel)(Call), unsigned threads, const Call& call, StreamView stream) {
  void* parameters[] = {const_cast<Call*>(&call)};
  return failure(SYMMEM_RUNTIME(LaunchKernel)(reinterpret_cast<const void*>(kernel), 1, threads,
                                              parameters, 0, stream.native()));
}

/// Asking for a kernel's attributes loads it.
const char* load() {
  const auto load_one = [](auto* kernel) {
    SYMMEM_RUNTIME(FuncAttributes) attributes{};
    return failure(
        SYMMEM_RUNTIME(FuncGetAttributes)(&attributes, reinterpret_cast<const void*>(kernel)));
  };
  const char* first = load_one(exchange_kernel);
  return first != nullptr ? first : load_one(await_kernel);
}

const char* exchange(const PadCall& call, StreamView stream) {
  return launch(exchange_kernel, call.group.size, call, stream);
}

const char* await(const FlagWait& wait, StreamView stream) {
  return launch(await_kernel, 1, wait, stream);
}

}  // namespace

// HIP would copy a constant to the device too, where these functions do not exist.
extern "C" {
SYMMEM_API FlagKernels symmem_flag_kernels{load, exchange, await};
}

}  // namespace symmem::pytorch::symmetric
