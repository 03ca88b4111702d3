// The ops of `torch.ops.symm_mem` that write signals or wait for them. They involve no other rank.

#include <atomic>
#include <mutex>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "c10d/sequence.hpp"
#include "convert.hpp"
#include "symmetric/flags.hpp"
#include "symmetric/kernel.hpp"

namespace symmem::pytorch::symmetric {
namespace {

// These three raise `RuntimeError`, in the terms that callers of PyTorch's own ops match.

std::uint32_t* words_of(const Tensor& tensor, const char* name) {
  TORCH_CHECK(tensor.dim() == 1 && tensor.is_contiguous() && tensor.scalar_type() == c10::kUInt32,
              name, " must be a flat, contiguous uint32 tensor");
  return static_cast<std::uint32_t*>(tensor.data_ptr());
}

std::uint32_t* words_at(const Tensor& input, std::int64_t offset, std::int64_t count) {
  std::uint32_t* words = words_of(input, "input");
  TORCH_CHECK(offset >= 0, "offset must be greater than or equal to 0, not ", offset);
  TORCH_CHECK(count > 0, "count must be a positive integer, not ", count);
  TORCH_CHECK(count <= input.numel() - offset, "offset + count, ", offset, " + ", count,
              ", exceeded the numel of the input, ", input.numel());
  return words + offset;
}

std::uint32_t to_word(std::int64_t value) {
  TORCH_CHECK(std::in_range<std::uint32_t>(value),
              "val must be in the range of a word (uint32_t), not ", value);
  return static_cast<std::uint32_t>(value);
}

Tensor memset32(const Tensor& input, std::int64_t offset, std::int64_t value, std::int64_t count) {
  std::uint32_t* words = words_at(input, offset, count);
  // On the CPU too, what came before is visible to whoever takes these words as signals.
  std::atomic_thread_fence(std::memory_order_release);
  to_device(input.device()).fill32(words, to_word(value), count, current_stream(input.device()));
  return input;
}

Tensor stream_write_value32(const Tensor& input, std::int64_t offset, std::int64_t value) {
  Stream stream = to_device(input.device()).borrow_stream(current_stream(input.device()));
  stream.write_value(words_at(input, offset, 1), to_word(value));
  return input;
}

/// `_async_input_mm` waits in a group of one, so that a GPU's waits are bounded and reported like
/// all others. It makes neither kind of call, and a group for messages is the smaller.
class GpuWaiter {
 public:
  explicit GpuWaiter(Device device)
      : ordered_(
            Group::for_threads({&device, 1}, {.name = "_async_input_mm", .calls = Calls::messages})
                .front()),
        buffer_(ordered_.group().allocate(1)) {
    prepare_flags(ordered_);
  }

  /// It is never destroyed, since a graph may hold its waits.
  static GpuWaiter& of(c10::Device device) {
    static std::mutex mutex;
    static auto& waiters = *new std::unordered_map<c10::Device, GpuWaiter>;
    const std::scoped_lock lock(mutex);
    return waiters.try_emplace(device, to_device(device)).first->second;
  }

  void await(const std::uint32_t* signal) {
    await_flag_on_gpu(ordered_, {buffer_.handle().group, signal});
  }

 private:
  OrderedGroup ordered_;
  Buffer buffer_;  // For its handle on the group.
};

void await_signal(c10::Device device, const std::uint32_t* signal) {
  if (device.is_cuda()) {
    GpuWaiter::of(device).await(signal);
  } else {
    Device::cpu().borrow_stream({}).wait_value(signal, kRaised, {.comparison = Comparison::equal});
  }
}

/// Whether this product may need a kernel or a workspace that none before it did. Each thread has a
/// cuBLAS of its own, and each stream a workspace.
bool needs_rehearsal(const Tensor& a, const Tensor& b, std::int64_t chunks) {
  const c10::Stream stream = c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(a.device());
  if (distributed::capture_of(stream) != 0) return false;  // Nothing spins yet.

  thread_local std::set<std::vector<std::int64_t>> seen;
  std::vector<std::int64_t> kind{a.get_device(), stream.id(), static_cast<int>(a.scalar_type()),
                                 chunks};
  for (const Tensor* matrix : {&a, &b}) {
    const auto misalignment = reinterpret_cast<std::intptr_t>(matrix->const_data_ptr()) % 256;
    kind.insert(kind.end(), {matrix->size(0), matrix->size(1), matrix->stride(0), matrix->stride(1),
                             misalignment});
  }
  return seen.insert(std::move(kind)).second;
}

Tensor async_input_mm(const Tensor& a, const Tensor& b, const Tensor& a_chunk_signals,
                      std::int64_t a_chunk_pivot) {
  require_same_device(a, b);
  require_same_device(a, a_chunk_signals);
  require(a.dim() == 2 && b.dim() == 2 && a.size(1) == b.size(0),
          "cannot multiply matrices of sizes ", a.sizes(), " and ", b.sizes());
  require(a.scalar_type() == b.scalar_type(), "a and b must be of one type, not ", a.scalar_type(),
          " and ", b.scalar_type());
  const std::uint32_t* signals = words_of(a_chunk_signals, "a_chunk_signals");
  const std::int64_t chunks = a_chunk_signals.numel();
  require(chunks > 0 && a.size(0) % chunks == 0, "the ", a.size(0), " rows of a do not make ",
          chunks, " equal chunks");
  require(a_chunk_pivot >= 0 && a_chunk_pivot < chunks, "a_chunk_pivot must be one of the ", chunks,
          " chunks, not ", a_chunk_pivot);

  const Tensor out = at::empty({a.size(0), b.size(1)}, a.options());
  const auto multiply = [&, rows = a.size(0) / chunks](std::int64_t chunk) {
    Tensor part = out.narrow(0, chunk * rows, rows);
    at::mm_out(part, a.narrow(0, chunk * rows, rows), b);
  };

  // CUDA loads a kernel at its first launch, which can wait for one that spins, and the caller has
  // yet to send the signals. So a rehearsal on whatever `a` holds comes before the first wait.
  if (a.is_cuda() && needs_rehearsal(a, b, chunks)) {
    for (std::int64_t chunk = 0; chunk < chunks; ++chunk) multiply(chunk);
  }
  for (std::int64_t step = 0; step < chunks; ++step) {
    const std::int64_t chunk = (a_chunk_pivot + step) % chunks;
    await_signal(a.device(), signals + chunk);
    multiply(chunk);
  }
  return out;
}

}  // namespace

void add_signal_kernels(const Kernels& kernels) {
  kernels.add<memset32>("memset32_");
  kernels.add<stream_write_value32>("stream_write_value32_");
  kernels.add<async_input_mm>("_async_input_mm");
}

}  // namespace symmem::pytorch::symmetric
