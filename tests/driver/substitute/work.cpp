// What streams run: copies, fills, host functions and kernels.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "backend/gpu/driver/kernels.hpp"
#include "backend/gpu/driver/probe.hpp"
#include "backend/gpu/local.hpp"
#include "driver/substitute/state.hpp"

namespace symmem::substitute {
namespace {

using gpu::byte_pointer;

void require_accessible(CUdeviceptr address, std::size_t bytes, bool pageable_allowed) {
  const auto* found = find_region(address);
  if (found == nullptr) {
    auto after = state().regions.upper_bound(address);
    const bool foreign = after != state().regions.begin() &&
                         address - std::prev(after)->first < std::prev(after)->second.size;
    rule(pageable_allowed && !foreign, "the memory must be this process's");
    return;
  }
  rule(found->second.accessible, "access must have been set");
  rule(address + bytes <= found->first + found->second.size, "the range must fit its allocation");
}

/// Zeroes whole pages of a file without touching them, which would take most of a test's time.
bool punch_hole(CUdeviceptr address, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  return (address | bytes) % page == 0 && ::madvise(byte_pointer(address), bytes, MADV_REMOVE) == 0;
}

template <class Word>
CUresult fill(CUdeviceptr address, Word value, std::size_t count, CUstream stream) {
  rule(address % sizeof(Word) == 0, "the address must be aligned");
  require_accessible(address, count * sizeof(Word), /*pageable_allowed=*/false);
  return enqueue(stream, [=] {
    if (value == 0 && punch_hole(address, count * sizeof(Word))) return true;
    std::fill_n(reinterpret_cast<Word*>(byte_pointer(address)), count, value);
    return true;
  });
}

template <class Word>
std::atomic_ref<Word> word_at(const void* address) {
  return std::atomic_ref(*static_cast<Word*>(const_cast<void*>(address)));
}

bool write_value(const gpu::WriteValue& write) {
  if (write.wide) {
    word_at<std::uint64_t>(write.address) = write.value;
  } else {
    word_at<std::uint32_t>(write.address) = static_cast<std::uint32_t>(write.value);
  }
  return true;
}

/// `hold` is the number of the kernel's hold once it has timed out, and 0 before.
bool wait_value(const gpu::WaitValue& wait, std::chrono::steady_clock::time_point deadline,
                std::uint32_t& hold) {
  detail::HostLink& host = wait.report->host;
  if (hold != 0) {
    return detail::FaultAction{word_at<std::uint32_t>(&host.fault_action).load()} ==
               detail::FaultAction::drain ||
           word_at<std::uint32_t>(&host.released) >= hold;
  }
  const std::uint64_t seen = wait.wide ? word_at<std::uint64_t>(wait.address).load()
                                       : word_at<std::uint32_t>(wait.address).load();
  const std::int64_t ahead = wait.wide ? static_cast<std::int64_t>(seen - wait.value)
                                       : static_cast<std::int32_t>(seen - wait.value);
  if (wait.exact ? ahead == 0 : ahead >= 0) return true;
  if (std::chrono::steady_clock::now() < deadline) return false;
  wait.report->wait = wait;
  wait.report->seen = seen;
  word_at<std::uint32_t>(&wait.report->timed_out) = 1;
  hold = ++word_at<std::uint32_t>(&host.holding);
  return false;
}

std::function<bool()> emulate(const void* symbol, const void* parameter, int blocks) {
  if (symbol == gpu::send_probes_kernel()) return send_probes(parameter, blocks);
  if (symbol == gpu::check_probes_kernel()) return check_probes(parameter, blocks);
  if (symbol == gpu::copy_rows_kernel()) {
    return [job = *static_cast<const backend::RowCopy*>(parameter)] {
      for (std::size_t index = 0; index < job.part.bytes; ++index) {
        const std::size_t offset = job.part.offset + index;
        job.to[index] = job.from[offset / job.width * job.pitch + offset % job.width];
      }
      return true;
    };
  }
  if (symbol == gpu::write_value_kernel()) {
    return [write = *static_cast<const gpu::WriteValue*>(parameter)] { return write_value(write); };
  }
  if (symbol == gpu::wait_value_kernel()) {
    const auto wait = *static_cast<const gpu::WaitValue*>(parameter);
    const auto deadline =
        std::chrono::steady_clock::now() + std::chrono::nanoseconds(wait.timeout_ns);
    return [=, hold = std::uint32_t{0}]() mutable { return wait_value(wait, deadline, hold); };
  }
  if (symbol == gpu::known_sum_kernel()) {
    const auto check = *static_cast<const gpu::KnownSum*>(parameter);
    return [check, sum = switch_sum(check.multicast)] {
      *check.sum = sum;
      return true;
    };
  }
  return [] { return true; };
}

}  // namespace

CUresult cuMemcpyAsync(CUdeviceptr destination, CUdeviceptr source, std::size_t bytes,
                       CUstream stream) {
  require_accessible(destination, bytes, /*pageable_allowed=*/true);
  require_accessible(source, bytes, /*pageable_allowed=*/true);
  return enqueue(stream, [=] {
    std::memcpy(byte_pointer(destination), byte_pointer(source), bytes);
    return true;
  });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, std::size_t count,
                         CUstream stream) {
  return fill(address, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, std::size_t count, CUstream stream) {
  return fill(address, value, count, stream);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  return enqueue(stream, [=] {
    this_thread().in_host_function = true;
    function(argument);
    this_thread().in_host_function = false;
    return true;
  });
}

CUfunction function_here(const void* symbol, const KernelCode& code) {
  constexpr int kDefaultSharedBytes = 48 << 10;
  CUctx_st& context = current_context();
  const CUfunc_st unloaded{&context, symbol, code, kDefaultSharedBytes - code.static_shared_bytes};
  return &state().functions.try_emplace({&context, symbol}, unloaded).first->second;
}

CUresult cudaGetFuncBySymbol(CUfunction* function, const void* symbol) {
  *function = function_here(symbol, {});
  return CUDA_SUCCESS;
}

CUresult cuFuncLoad(CUfunction function) {
  if (!function->loaded) may_wait_for_the_device();
  function->loaded = true;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned /*grid_y*/,
                        unsigned /*grid_z*/, unsigned threads, unsigned /*block_y*/,
                        unsigned /*block_z*/, unsigned shared_bytes, CUstream stream,
                        void** parameters, void** extra) {
  rule(is_usable_here(function->context), "the function must be the current context's");
  rule(function->loaded, "loading a kernel lazily may wait for one that is spinning");
  rule(blocks != 0 && threads != 0 && std::cmp_less_equal(threads, function->code.max_threads),
       "the grid must be possible");
  rule(std::cmp_less_equal(shared_bytes, function->max_dynamic_shared_bytes),
       "the function must allow that much shared memory");
  rule(parameters != nullptr && extra == nullptr, "it takes parameters in one way");
  state().last_launch = {function->symbol, static_cast<int>(blocks), static_cast<int>(threads),
                         static_cast<int>(shared_bytes)};
  state().last_launch.priority = resolve(stream).priority;
  return enqueue(stream, emulate(function->symbol, parameters[0], static_cast<int>(blocks)));
}

Launch last_launch() {
  const std::scoped_lock lock(state_mutex());
  return state().last_launch;
}

}  // namespace symmem::substitute
