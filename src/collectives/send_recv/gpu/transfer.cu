// Send and receive. A message is cut into chunks, which take turns among the stripes; block `s`
// serves stripe `s`. Each stripe of each ordered pair of ranks has a ring in the receiver's memory:
//
//     sender    waits for a free slot, copies a chunk in, and counts it with release order
//     receiver  waits for a count with acquire order, copies the chunk out, and counts it back
//
// A block waits for any of its links to be ready, never for one, so a batch cannot deadlock. For
// the same reason a leader that takes over (`scheduler.cuh`) serves all its stripes at once.

#include <algorithm>

#include <symmem/device/staging.cuh>
#include "backend/gpu/protocols.hpp"
#include "backend/incident.hpp"
#include "collectives/send_recv/gpu/posting.cuh"
#include "collectives/send_recv/gpu/state.hpp"

namespace symmem::gpu {
namespace {

using arch::kMaxThreads;
using detail::Remainder;
using detail::Scheduler;
using device::kDoneReading;

/// Depends only on the group, so that both ends cut a message alike.
struct Rings {
  PeerPointer<MessageState> states;
  unsigned stripes;  // Few enough that one block has a thread for each link.
  unsigned slot_bytes;

  explicit Rings(const Launcher& launcher)
      : states(launcher.scratch.as<MessageState>()),
        stripes(std::min({kStripes, launcher.largest.blocks,
                          launcher.largest.threads / (2 * launcher.group.size)})),
        slot_bytes(round_down(smaller(256 * kKiB, kRingBytes / (std::size_t{stripes} * kRingSlots *
                                                                launcher.group.size)),
                              128)) {}

  [[nodiscard]] SYMMEM_HOST_DEVICE std::size_t chunk_bytes(std::size_t message) const {
    const std::size_t share = round_up(divide_up(message, kStripes), 128);
    return smaller<std::size_t>(larger(share, 8 * kKiB), slot_bytes);
  }

  [[nodiscard]] __device__ std::byte* slot(MessageState& receiver, int sender, unsigned stripe,
                                           std::uint64_t chunk) const {
    return receiver.rings +
           ((sender * stripes + stripe) * kRingSlots + chunk % kRingSlots) * slot_bytes;
  }
};

struct Envelope {
  std::byte* data;
  std::uint64_t label;
  int lane;  // The peer of a send; the group's size plus the peer of a receive.

  [[nodiscard]] SYMMEM_HOST_DEVICE std::size_t bytes() const {
    return backend::message_bytes(label);
  }
};

template <int kCapacity>
struct Batch {
  GroupHandle group;
  Rings rings;
  std::uint64_t ticket;
  int count;
  Envelope envelopes[kCapacity];
};

struct Copy {
  std::byte* to;
  const std::byte* from;
  std::size_t bytes;
};

/// One thread's walk through one stripe's chunks of the messages in one direction with one peer.
class Lane {
 public:
  /// Idle until it is opened.
  __device__ Lane(const GroupHandle& group, const Rings& rings, const Envelope* first,
                  const Envelope* end)
      : group_(group), rings_(rings), first_(first), message_(end), end_(end) {}

  [[nodiscard]] __device__ bool active() const { return message_ != end_; }
  [[nodiscard]] __device__ int peer() const { return sends() ? lane_ : lane_ - group_.size; }

  [[nodiscard]] __device__ Posting posting(std::uint64_t ticket) const {
    return {group_, ticket, sends(), peer()};
  }

  /// Ends the lane if it has been withdrawn. Its link stays busy, so that no later receive can take
  /// a chunk that was meant for this one.
  __device__ void end_if_withdrawn(std::uint64_t ticket) {
    if (active() && posting(ticket).is_withdrawn()) message_ = end_;
  }

  /// Takes on what is left of a lane of a stripe.
  __device__ void open(unsigned stripe, int lane, Remainder remainder) {
    stripe_ = stripe;
    lane_ = lane;
    message_ = first_;
    seek();
    has_link_ = active();
    if (has_link_ && remainder == Remainder::some) {
      message_ = first_ + device::load_flag(&link().message, std::memory_order_relaxed);
      offset_ = device::load_flag(&link().offset, std::memory_order_relaxed);
    }
  }

  /// Leaves the rest to the leader. `Scheduler::hand_back` publishes it.
  __device__ void suspend() const {
    if (!has_link_) return;
    device::store_flag(&link().message, message_ - first_, std::memory_order_relaxed);
    device::store_flag(&link().offset, offset_, std::memory_order_relaxed);
    if (active()) device::store_flag(&link().mine, count_, std::memory_order_relaxed);
  }

  /// False if another kernel is using the link.
  [[nodiscard]] __device__ bool claim(std::uint64_t ticket) {
    if (!active()) return true;
    const std::uint64_t claimed =
        atomicExch(reinterpret_cast<unsigned long long*>(&link().mine), Link::kBusy);
    count_ = claimed;
    if (claimed != Link::kBusy) return true;
    end_if_withdrawn(ticket);
    if (active()) detail::report(group_, detail::Cause::overlap, peer());
    return !active();
  }

  [[nodiscard]] __device__ bool ready() const {
    const std::uint64_t theirs = device::load_flag(&link().theirs, std::memory_order_acquire);
    return device::has_reached(theirs, sends() ? count_ + 1 - kRingSlots : count_ + 1);
  }

  /// Once `ready`: false if the chunk belongs to another kind of message.
  [[nodiscard]] __device__ bool matches() const {
    if (sends()) return true;
    const std::uint64_t label =
        device::load_flag(&link().labels[count_ % kRingSlots], std::memory_order_relaxed);
    if (label == message_->label) return true;
    detail::report(group_, detail::Cause::message_mismatch, peer(), {message_->label, label});
    return false;
  }

  [[nodiscard]] __device__ Copy copy() const {
    std::byte* data = message_->data + offset_;
    const std::size_t bytes = smaller(chunk_bytes(), message_->bytes() - offset_);
    if (sends())
      return {rings_.slot((*rings_.states[peer()]), group_.rank, stripe_, count_), data, bytes};
    return {data, rings_.slot((*rings_.states[group_.rank]), peer(), stripe_, count_), bytes};
  }

  /// Once the block has made the copy.
  __device__ void advance() {
    Link& opposite = (*rings_.states[peer()]).links[sends() ? 1 : 0][group_.rank][stripe_];
    if (sends())
      device::store_flag(&opposite.labels[count_ % kRingSlots], message_->label,
                         std::memory_order_relaxed);
    device::store_flag(&opposite.theirs, ++count_,
                       sends() ? std::memory_order_release : kDoneReading);

    offset_ += rings_.stripes * chunk_bytes();
    if (offset_ < message_->bytes()) return;
    ++message_;
    seek();
    if (!active()) device::store_flag(&link().mine, count_, std::memory_order_relaxed);
  }

 private:
  [[nodiscard]] __device__ bool sends() const { return lane_ < group_.size; }
  [[nodiscard]] __device__ Link& link() const {
    return (*rings_.states[group_.rank]).links[sends() ? 0 : 1][peer()][stripe_];
  }
  [[nodiscard]] __device__ std::size_t chunk_bytes() const {
    return rings_.chunk_bytes(message_->bytes());
  }

  /// Moves on to a message with a chunk in this stripe. Even an empty one has a chunk in stripe 0.
  __device__ void seek() {
    for (; active(); ++message_) {
      if (message_->lane != lane_) continue;
      offset_ = stripe_ * chunk_bytes();
      if (stripe_ == 0 || offset_ < message_->bytes()) return;
    }
  }

  const GroupHandle& group_;
  const Rings& rings_;
  const Envelope* first_;
  const Envelope* message_;
  const Envelope* end_;
  unsigned stripe_ = 0;
  int lane_ = 0;
  bool has_link_ = false;
  std::size_t offset_ = 0;
  std::uint64_t count_ = 0;
};

__device__ bool any(bool value) { return !device::Block::all(!value); }

enum class Outcome { done, interrupted, failed };

/// Moves chunks until the block's lanes are done, or thread 0's `interrupt(nanoseconds waited)`
/// ends a long wait.
template <class Interrupt>
__device__ __forceinline__ Outcome serve(const GroupHandle& group, std::uint64_t ticket, Lane& lane,
                                         Interrupt interrupt) {
  __shared__ Copy copies[kMaxThreads];
  __shared__ unsigned copy_count;
  while (any(lane.active())) {
    if (threadIdx.x == 0) copy_count = 0;
    bool ready = false;
    Outcome outcome = Outcome::failed;
    PostedPatience patience;
    const bool progress = detail::spin_until(
        [&] { return any(ready = lane.active() && lane.ready()); },
        [&](std::uint64_t waited_ns) {
          lane.end_if_withdrawn(ticket);
          if (any(lane.active() && patience.is_over(lane.posting(ticket), waited_ns))) return true;
          const bool active = any(lane.active());
          if (active && !any(threadIdx.x == 0 && interrupt(waited_ns))) return false;
          outcome = active ? Outcome::interrupted : Outcome::done;
          return true;
        });
    if (!progress) return outcome;
    if (ready) copies[atomicAdd(&copy_count, 1)] = lane.copy();
    if (!device::Block::all(!ready || lane.matches())) return Outcome::failed;

    device::jitter(group);
    device::for_each_job(device::Warps::of_block(), copy_count,
                         [&](device::Warps team, unsigned job) {
                           device::copy<device::kBulkLoads>(team, copies[job].to, copies[job].from,
                                                            copies[job].bytes);
                         });
    device::Block::sync();
    if (ready) lane.advance();
  }
  return Outcome::done;
}

/// For the leader: gives each link of what is left of the other stripes to an idle thread. False if
/// another kernel is using one.
__device__ bool take_over(const GroupHandle& group, std::uint64_t ticket,
                          const Scheduler& scheduler, Lane& lane) {
  __shared__ Remainder remainders[kStripes];
  for (unsigned stripe = 1; threadIdx.x == 0 && stripe < gridDim.x; ++stripe)
    remainders[stripe] = scheduler.take(group, stripe);
  device::Block::sync();

  const unsigned lanes = 2 * group.size;
  const unsigned stripe = threadIdx.x / lanes;
  if (stripe == 0 || stripe >= gridDim.x || remainders[stripe] == Remainder::none) return true;
  lane.open(stripe, static_cast<int>(threadIdx.x % lanes), remainders[stripe]);
  return lane.claim(ticket);
}

template <int kCapacity>
__global__ void __launch_bounds__(kMaxThreads, 1)
    transfer(const __grid_constant__ Batch<kCapacity> p) {
  const GroupHandle& group = p.group;
  const bool schedules = threadIdx.x == 0;
  const int first_lane = p.envelopes[0].lane;
  TransferLaunches& state = (*p.rings.states[group.rank]).transfers[first_lane];
  Scheduler scheduler{state.launches, state.claims};
  bool overlaps = false;
  const bool runs = !schedules || scheduler.enter(overlaps);
  if (overlaps) detail::report(group, detail::Cause::overlap, first_lane % group.size);
  if (!device::Block::all(runs && device::read_in_time(group))) return;

  Lane lane(group, p.rings, p.envelopes, p.envelopes + p.count);
  if (static_cast<int>(threadIdx.x) < 2 * group.size)
    lane.open(blockIdx.x, static_cast<int>(threadIdx.x), Remainder::all);
  bool claimed = lane.claim(p.ticket);

#pragma unroll 1
  for (bool alone = gridDim.x == 1;; alone = true) {
    if (!device::Block::all(claimed)) return;
    const Outcome outcome = serve(group, p.ticket, lane, [&](std::uint64_t waited_ns) {
      if (!Scheduler::leads()) return scheduler.is_recalled();
      return !alone && scheduler.is_time_to_recall(group, waited_ns);
    });
    if (outcome == Outcome::failed) return;
    if (outcome == Outcome::interrupted && !Scheduler::leads()) {
      lane.suspend();
      device::Block::sync();
      if (schedules) scheduler.hand_back();
      return;
    }
    if (outcome == Outcome::interrupted) {
      if (schedules) scheduler.recall();
    } else if (alone || !Scheduler::leads() || !any(schedules && !scheduler.all_started())) {
      // Every message begins in stripe 0, so the peers of blocks that still wait are under way.
      if (schedules) scheduler.finish();
      return;
    }
    claimed = take_over(group, p.ticket, scheduler, lane);
  }
}

template <int kCapacity>
void launch(const Launcher& launcher, const Kernel& kernel, const backend::Call& call,
            std::span<const backend::Message> sends, std::span<const backend::Message> receives) {
  Batch<kCapacity> batch{{}, Rings(launcher), call.ticket, 0, {}};
  std::size_t chunks = 1;
  std::size_t bytes = 0;
  const auto add = [&](const backend::Message& message, int lane) {
    batch.envelopes[batch.count++] = {message.data, backend::message_label(message), lane};
    bytes += message.bytes;
    chunks = larger(chunks, divide_up(message.bytes, batch.rings.chunk_bytes(message.bytes)));
  };
  for (const backend::Message& message : sends) add(message, message.peer);
  for (const backend::Message& message : receives) add(message, launcher.group.size + message.peer);

  const auto blocks = static_cast<int>(smaller<std::size_t>(chunks, batch.rings.stripes));
  launcher.launch(kernel, {blocks, launcher.largest.threads}, call, batch, bytes);
}

struct SkipChunks {
  GroupHandle group;
  PeerPointer<MessageState> states;
  std::uint64_t steps;
};

__global__ void skip_chunks(const __grid_constant__ SkipChunks p) {
  for (auto& direction : p.states[p.group.rank]->links) {
    for (Link& link : direction[threadIdx.x]) {
      link.mine += p.steps;
      link.theirs += p.steps;
    }
  }
}

}  // namespace

std::function<void(std::uint64_t, StreamView)> load_transfer_fast_forward(
    const Launcher& launcher) {
  return [=, kernel = launcher.load(&skip_chunks)](std::uint64_t steps, StreamView stream) {
    launcher.launch(kernel, {1, launcher.group.size}, {{}, stream, {}},
                    SkipChunks{{}, launcher.scratch.as<MessageState>(), steps});
  };
}

Transfer load_transfer(const Launcher& launcher) {
  constexpr int kFew = 16;  // Large parameters are slow to launch.
  return [=, few = launcher.load(&transfer<kFew>), many = launcher.load(&transfer<kMaxBatch>)](
             const backend::Call& call, std::span<const backend::Message> sends,
             std::span<const backend::Message> receives) {
    if (sends.empty() && receives.empty()) return;
    if (sends.size() + receives.size() <= kFew) {
      launch<kFew>(launcher, few, call, sends, receives);
    } else {
      launch<kMaxBatch>(launcher, many, call, sends, receives);
    }
  };
}

}  // namespace symmem::gpu
