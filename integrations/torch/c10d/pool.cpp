#include "c10d/pool.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <span>
#include <utility>

#include <ATen/ops/from_blob.h>
#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "c10d/fork_guard.hpp"
#include "c10d/sequence.hpp"
#include "c10d/tags.hpp"
#include "errors.hpp"
#include "symmetric/gil.hpp"

namespace symmem::pytorch::distributed {
namespace {

/// There are eight sizes of buffer to an octave, so similar tensors share them.
std::size_t buffer_size_for(std::size_t bytes) {
  constexpr std::size_t kPage = 4096;
  const std::size_t step = std::max(std::bit_floor(bytes) / 8, kPage);
  return (bytes + step - 1) / step * step;
}

c10::Stream current_stream_on(c10::Device gpu) {
  return c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(gpu);
}

}  // namespace

/// A buffer, which backs one tensor at a time. On a GPU, the next tensor's stream waits for what
/// the last tensor's streams had been given when it was dropped.
class Pool::Slot {
 public:
  Slot(Buffer buffer, c10::Device device) : buffer_(std::move(buffer)), device_(device) {}
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;

  // symmem cannot see PyTorch's kernels, which may still use the memory.
  ~Slot() {
    if (last_uses_.empty()) return;
    const symmetric::WithoutGil unlocked;
    for (const c10::Event& use : last_uses_) outcome_of([&] { use.synchronize(); });
  }

  [[nodiscard]] std::size_t size() const { return buffer_.size(); }
  [[nodiscard]] c10::Device device() const { return device_; }

  [[nodiscard]] bool is_free() const {
    const std::scoped_lock lock(mutex_);
    return !lent_;
  }

  static at::Tensor lend(const std::shared_ptr<Slot>& slot, std::int64_t count,
                         const at::TensorOptions& options) {
    slot->begin_loan();
    return at::for_blob(slot->buffer_.local().data(), count)
        .context(new Loan{slot}, &end)
        .options(options.device(slot->device_))
        .target_device(slot->device_)
        .make_tensor();
  }

  /// Null unless a slot backs the tensor.
  static Slot* of(const at::Tensor& tensor) {
    const Loan* loan = tensor.storage().data_ptr().cast_context<Loan>(&end);
    return loan != nullptr ? loan->slot.get() : nullptr;
  }

  void add_stream(c10::Stream stream) {
    const std::scoped_lock lock(mutex_);
    if (std::ranges::find(streams_, stream) == streams_.end()) streams_.push_back(stream);
  }

 private:
  struct Loan {
    std::shared_ptr<Slot> slot;
    ForkGuard fork_guard = {};
  };

  static void end(void* context) {
    const auto* loan = static_cast<Loan*>(context);
    if (!loan->fork_guard.is_here()) return;      // A forked child cannot use the GPU or the locks.
    outcome_of([&] { loan->slot->end_loan(); });  // If that fails, the slot is never lent again.
    delete loan;
  }

  void begin_loan() {
    const std::scoped_lock lock(mutex_);
    lent_ = true;
    if (!device_.is_cuda()) return;
    streams_ = {current_stream_on(device_)};
    for (const c10::Event& use : last_uses_) use.block(streams_.front());
    last_uses_.clear();
  }

  void end_loan() {
    if (device_.is_cuda()) add_stream(current_stream_on(device_));
    const std::scoped_lock lock(mutex_);
    // An event that is recorded in a capture orders nothing outside it, so the slot stays lent.
    if (std::ranges::any_of(streams_, capture_of)) return;
    for (const c10::Stream stream : streams_) last_uses_.emplace_back(c10::kCUDA).record(stream);
    lent_ = false;
  }

  Buffer buffer_;
  c10::Device device_;
  mutable std::mutex mutex_;
  bool lent_ = false;
  std::vector<c10::Stream> streams_;
  std::vector<c10::Event> last_uses_;
};

at::Tensor Pool::allocate(std::int64_t count, const at::TensorOptions& options, Communicator& host,
                          Communicator& owner, Timeout timeout) {
  const std::size_t bytes = buffer_size_for(count * options.dtype().itemsize());
  const c10::Device device = owner.device();
  std::shared_ptr<Slot> slot = vote(bytes, device, host, timeout);
  if (!slot) {
    // A switch has few multicast slots, and there may be a buffer for each layer of a model.
    const auto make = [&](const Invocation& call) {
      slot = std::make_shared<Slot>(
          call.group.allocate(bytes, {.signal_pad_bytes = 0, .multicast = false}), device);
    };
    owner.run({c10d::OpType::UNKNOWN, {}, {}, make}, timeout);
    const std::scoped_lock lock(mutex_);
    slots_.push_back(slot);
  }
  return Slot::lend(slot, count, options);
}

std::shared_ptr<Pool::Slot> Pool::vote(std::size_t bytes, c10::Device device, Communicator& host,
                                       Timeout timeout) const {
  const Slots known = slots();
  std::vector<std::uint64_t> votes;
  for (const auto& slot : known) {
    const bool serves = slot->size() == bytes && slot->device() == device && slot->is_free();
    votes.push_back(serves ? 1 : 0);
  }
  // The minimum of a value and that of its complement are both unchanged only if all ranks agree.
  const std::uint64_t request = bytes + (device.is_cuda() ? 1 : 0);
  votes.insert(votes.end(), {request, ~request});

  const auto count_votes = [&](const Invocation& call) {
    const std::uint32_t tag = collective_tag({}, Variant::allocation);
    call.group.all_reduce(std::span(votes), std::span(votes),
                          call.with(ReduceOptions{.op = ReduceOp::min, .tag = tag}));
    if (votes[known.size()] == request && votes.back() == ~request) return;
    throw Error(ErrorCode::mismatch, "allocate_tensor: ranks ask for different sizes or devices");
  };
  host.run({c10d::OpType::UNKNOWN, {}, {}, count_votes}, timeout);
  for (std::size_t index = 0; index < known.size(); ++index) {
    if (votes[index] != 0) return known[index];
  }
  return nullptr;
}

Pool::Slots Pool::slots() const {
  const std::scoped_lock lock(mutex_);
  return slots_;
}

Pool::Usage Pool::usage() const {
  Usage usage;
  for (const auto& slot : slots()) {
    usage.reserved += slot->size();
    if (!slot->is_free()) usage.in_use += slot->size();
  }
  return usage;
}

void Pool::clear() {
  Slots dropped;  // Dropping one may wait for the GPU, so not under the lock.
  const std::scoped_lock lock(mutex_);
  dropped.swap(slots_);
}

void Pool::record_stream(const at::Tensor& tensor, c10::Stream stream) {
  if (Slot* slot = Slot::of(tensor)) slot->add_stream(stream);
}

}  // namespace symmem::pytorch::distributed
