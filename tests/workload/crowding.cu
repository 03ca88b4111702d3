#include "workload/crowding.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <stdexcept>
#include <thread>

#include <symmem/device/detail/spin.cuh>
#include <symmem/device/flag.cuh>

#include "harness/flags.hpp"
#include "harness/rank.hpp"
#include "workload/cuda.hpp"

namespace symmem::test {
namespace {

const Flag kFreeSms("free-sms", 0, 0, 1024, "beside each batch, a kernel holds all other SMs");
const Flag kPartition("partition", 0, 0, 1024, "the SMs of a green context for a process's ranks");

constexpr std::chrono::nanoseconds kLongestStay = std::chrono::seconds(30);
constexpr int kMostSms = 1024;

/// In pinned memory.
struct Switchboard {
  std::uint32_t leave;
  std::uint32_t present[kMostSms];
};

__global__ void occupy(Switchboard* board, std::uint64_t longest_ns) {
  if (board == nullptr) return;
  device::store_flag(&board->present[blockIdx.x], 1, std::memory_order_relaxed);
  const auto may_leave = [&] {
    __nanosleep(20'000);
    return device::load_flag(&board->leave, std::memory_order_relaxed) != 0;
  };
  detail::spin_until(may_leave, [&](std::uint64_t waited_ns) { return waited_ns > longest_ns; });
}

/// With all of an SM's shared memory, a block leaves no room for any other.
void launch_occupy(int blocks, Switchboard* board, StreamView stream) {
  static const int shared_bytes = [] {
    int bytes = 0;
    check_cuda(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    check_cuda(cudaFuncSetAttribute(occupy, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    return bytes;
  }();
  occupy<<<blocks, 1, shared_bytes, stream.native()>>>(board, kLongestStay.count());
  check_cuda(cudaGetLastError());
}

/// One for a process.
class Crowd {
 public:
  explicit Crowd(Device device)
      : sms_(device.properties().processors),
        stream_(device.create_stream()),
        memory_(device.allocate(sizeof(Switchboard), MemoryKind::pinned_host)),
        board_(*static_cast<Switchboard*>(memory_.data())) {}

  void enter(int free_sms) {
    const std::scoped_lock lock(mutex_);
    if (users_++ != 0) return;
    board_ = {};
    launch_occupy(sms_ - free_sms, &board_, stream_);
    const auto deadline = std::chrono::steady_clock::now() + kLongestStay;
    for (int block = 0; block < sms_ - free_sms; ++block) {
      while (std::atomic_ref(board_.present[block]) == 0) {
        if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("SMs are taken");
        std::this_thread::yield();
      }
    }
  }

  void leave() {
    const std::scoped_lock lock(mutex_);
    if (--users_ != 0) return;
    std::atomic_ref(board_.leave) = 1;
    stream_.synchronize();
  }

 private:
  int sms_;
  Stream stream_;
  Memory memory_;
  Switchboard& board_;
  std::mutex mutex_;
  int users_ = 0;
};

#if CUDART_VERSION >= 12050

// The tests do not link the driver.
#define DRIVER_CALL(name, ...)                                                                    \
  do {                                                                                            \
    void* address = nullptr;                                                                      \
    check_cuda(cudaGetDriverEntryPointByVersion(#name, &address, 12050, cudaEnableLegacyStream)); \
    check_cuda(reinterpret_cast<decltype(&(name))>(address)(__VA_ARGS__));                        \
  } while (false)

CUgreenCtx make_partition(Device device) {
  device.select();
  CUdevResource all{};
  CUdevResource part{};
  unsigned parts = 1;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  DRIVER_CALL(cuDeviceGetDevResource, device.ordinal(), &all, CU_DEV_RESOURCE_TYPE_SM);
  DRIVER_CALL(cuDevSmResourceSplitByCount, &part, &parts, &all, nullptr, 0, *kPartition);
  DRIVER_CALL(cuDevResourceGenerateDesc, &description, &part, 1);
  DRIVER_CALL(cuGreenCtxCreate, &green, description, device.ordinal(), CU_GREEN_CTX_DEFAULT_STREAM);
  return green;
}

CUstream stream_in(CUgreenCtx green) {
  CUstream stream = nullptr;
  DRIVER_CALL(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0);
  return stream;
}

void destroy_partition(CUgreenCtx green) { DRIVER_CALL(cuGreenCtxDestroy, green); }

#else

CUgreenCtx make_partition(Device /*device*/) {
  throw std::runtime_error("--partition needs a build with CUDA 12.5 or later");
}
CUstream stream_in(CUgreenCtx /*green*/) { return nullptr; }
void destroy_partition(CUgreenCtx /*green*/) {}

#endif

Stream make_stream(Device device) {
  if (*kPartition == 0 || device.kind() != DeviceKind::cuda) return device.create_stream();
  static auto* const partition = make_partition(device);
  return device.borrow_stream(stream_in(partition));
}

[[maybe_unused]] const bool kInstalled = (Rank::stream_maker = make_stream) != nullptr;

}  // namespace

void in_a_new_partition(Device device, const std::function<void(StreamView)>& work) {
  CUgreenCtx green = make_partition(device);
  CUstream stream = stream_in(green);
  work(stream);
  check_cuda(cudaStreamDestroy(stream));
  destroy_partition(green);
}

std::shared_ptr<void> crowd(Device device, int free_sms) {
  static auto* const instance = new Crowd(device);
  device.select();
  instance->enter(free_sms);
  return {instance, [](void*) { instance->leave(); }};
}

std::shared_ptr<void> crowd_as_asked(Device device, int calls) {
  const bool asked = *kFreeSms != 0 && device.kind() == DeviceKind::cuda;
  return asked ? crowd(device, static_cast<int>(*kFreeSms) * calls) : nullptr;
}

bool has_the_whole_gpu() { return *kPartition == 0; }

void launch_wide_kernel(StreamView stream) { launch_occupy(1, nullptr, stream); }

}  // namespace symmem::test
