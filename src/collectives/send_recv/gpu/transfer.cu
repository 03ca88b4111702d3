// The kernels of send and receive. `protocol.cuh` has the protocols, and docs/internals/gpu.md an
// overview.
//
//     transfer        Any batch, in rounds (`block.cuh`).
//     transfer_short  A few eager messages, each in a lane of its own. Warps take them from start
//                     to end (`short_part.cuh`). A block that must wait long, or finds anything
//                     amiss, falls back on the rounds.
//
// They speak the same protocols, so the two ends of a message need not run the same kernel.

#include "collectives/send_recv/gpu/transfer.hpp"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "collectives/send_recv/gpu/batch.hpp"
#include "collectives/send_recv/gpu/block.cuh"
#include "collectives/send_recv/gpu/link.cuh"
#include "collectives/send_recv/gpu/short_part.cuh"
#include "collectives/send_recv/gpu/team.cuh"

namespace symmem::gpu::messages {
namespace {

constexpr int kFew = 16;  // Large parameters are slow to launch.
constexpr unsigned kWarp = device::Warp::kSize;

// The bursts of the short kernel's other instances.
constexpr unsigned kMoreRuns = arch::kSpecializes ? 8 : kLeastRuns;
constexpr unsigned kMostRuns = arch::kSpecializes ? 16 : kLeastRuns;

template <int kCapacity>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    transfer(const __grid_constant__ Batch<kCapacity> parameter) {
  const auto& batch = device::grid_constant(parameter);
  const Team team(batch.send_lanes != 0 && batch.send_lanes != batch.lanes);
  device::await_stream();
  Lane lane = lane_of_thread(batch, team);
  Scheduler scheduler{lane.launches().launches, lane.launches().claims};
  if (enter(batch.group, lane.exists(), lane.peer(), scheduler)) {
    serve(batch, team, lane, scheduler);
  }
}

struct ShortBatch : Batch<kFew> {
  unsigned message_warps;  // The block has as many for each message,
  unsigned part_bytes;     // and each of them takes up to this much of its stripe.
};

/// `count` is the one that the thread's link had before this kernel.
__device__ __forceinline__ void fall_back(const Batch<kFew>& batch, Scheduler scheduler,
                                          std::uint64_t count) {
  const Team team(/*halves=*/false);
  Lane lane = lane_of_thread(batch, team);
  if (lane.count() != count) lane.skip();
  serve(batch, team, lane, scheduler);
}

/// One copy, for all the instances of the short kernel.
[[maybe_unused]] __device__ __noinline__ void fall_back_aside(const Batch<kFew>& batch,
                                                              Scheduler scheduler,
                                                              std::uint64_t count) {
  fall_back(batch, scheduler, count);
}

__device__ bool is_last_of(unsigned count, unsigned& arrivals) {
  return count == 1 || atomicAdd(&arrivals, 1) == count - 1;
}

/// Warps are dealt to the messages in turn, so the lanes have the threads of `lane_of_thread`.
template <int kRuns>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    transfer_short(const __grid_constant__ ShortBatch parameter) {
  const auto& batch = device::grid_constant(parameter);
  __shared__ unsigned parts_moved[kFew];
  __shared__ unsigned lanes_under_way;
  const unsigned warp = threadIdx.x / kWarp;
  const unsigned part_index = batch.message_warps == 1 ? 0 : warp / batch.lanes;
  const unsigned index = warp - part_index * batch.lanes;
  const Envelope& message = batch.envelopes[index];
  const Link link(batch, message, blockIdx.x);
  ShortPart<kRuns> part(batch, message, link, part_index * batch.part_bytes, batch.part_bytes);

  const bool has_lane = part_index == 0 && threadIdx.x % kWarp == 0;
  if (has_lane) parts_moved[index] = 0;
  if (threadIdx.x == 0) lanes_under_way = 0;
  device::await_stream();  // So far it has read only the table of peers, which set-up wrote.
  part.prepare();
  Scheduler scheduler{link.launches().launches, link.launches().claims};
  if (!enter(batch.group, has_lane, message.peer, scheduler)) return;

  // The next kernel could take SMs that a peer needs, until each peer has begun or is not needed.
  // It starts once every block has let it, so the leader decides.
  const bool releases = batch.group.internal.releases_early;
  if (releases && !Scheduler::leads()) detail::isa::launch_dependents();
  const auto under_way = [&] {
    if (releases && has_lane && Scheduler::leads() && is_last_of(batch.lanes, lanes_under_way))
      detail::isa::launch_dependents();
  };
  const auto moved = [&] {
    device::Warp::sync();
    if (threadIdx.x % kWarp == 0 && is_last_of(batch.message_warps, parts_moved[index]))
      part.end_step();
  };

  device::jitter(batch.group);
  bool ok = true;
  if (message.has_step_in(blockIdx.x)) {
    if (message.receives == 0) ok = part.try_send(under_way, moved);
    device::reconverge();  // A wave may hold a warp of each kind.
    if (message.receives != 0) ok = part.try_receive(under_way, moved);
  }
  const bool watches = threadIdx.x == 0 && Scheduler::leads() && gridDim.x > 1;
  if (device::Block::all(ok && (!watches || scheduler.all_started()))) [[likely]] {
    if (has_lane) scheduler.finish();
    count_transfer(batch.group);
  } else if constexpr (arch::kSpecializes) {
    fall_back_aside(batch, scheduler, part.count());
  } else {
    fall_back(batch, scheduler, part.count());
  }
}

struct SkipSteps {
  GroupHandle group;
  PeerPointer<MessageState> states;
  MessageCounters* counters;
  std::uint64_t steps;
  unsigned sender_packets;  // In each sender's rings.
};

/// A thread for each peer. The steps that it skips may be those that clear the rings.
__global__ void skip_steps(const __grid_constant__ SkipSteps parameter) {
  const auto& p = device::grid_constant(parameter);
  MessageState& own = *p.states[p.group.rank];
  clear_packets(device::as<DensePacket>(own.area) + threadIdx.x * p.sender_packets,
                p.sender_packets);
  for (Inbox& inbox : own.inboxes[threadIdx.x]) inbox.written += p.steps;
  for (Outbox& outbox : own.outboxes[threadIdx.x]) outbox.consumed += p.steps;
  for (auto& direction : p.counters->progress) {
    for (Progress& progress : direction[threadIdx.x]) progress.count += p.steps;
  }
}

/// A block for each stripe that a message uses.
void launch(const Launcher& launcher, const Kernel& kernel, int threads, const backend::Call& call,
            const auto& batch) {
  std::size_t stripes = 1;
  std::size_t bytes = 0;
  for (const Envelope& message : batch.messages()) {
    const std::size_t length = backend::message_bytes(message.label);
    stripes = larger(stripes, divide_up(length, message.share));
    bytes += length;
  }
  launcher.launch(kernel, {static_cast<int>(stripes), threads}, call, batch, bytes);
}

bool is_short(const Batch<kFew>& batch, int most_threads) {
  return batch.lanes == batch.messages().size() &&
         static_cast<int>(batch.lanes * kWarp) <= most_threads &&
         std::ranges::all_of(batch.messages(),
                             [](const Envelope& message) { return message.uses(Protocol::eager); });
}

/// Gives each message as many warps as fit, but none less than `kLeastRuns`.
ShortBatch deal_warps(const Batch<kFew>& batch, int most_threads) {
  std::size_t share = 0;
  for (const Envelope& message : batch.messages()) {
    share = larger<std::size_t>(share, message.share);
  }
  const std::size_t most_warps = most_threads / kWarp / batch.lanes;
  const std::size_t part =
      larger<std::size_t>(divide_up(share, most_warps * kRunBytes), kLeastRuns) * kRunBytes;
  return {batch, static_cast<unsigned>(divide_up(share, part)), static_cast<unsigned>(part)};
}

}  // namespace

Transfers::Transfers(const Launcher& launcher, MessageCounters* counters)
    : launcher_(launcher),
      counters_(counters),
      layout_(Layout::of(launcher.group.size, launcher.largest.blocks)),
      short_{{{launcher.load_dependent(&transfer_short<kLeastRuns>), kLeastRuns * kRunBytes},
              {launcher.load_dependent(&transfer_short<kMoreRuns>), kMoreRuns * kRunBytes},
              {launcher.load_dependent(&transfer_short<kMostRuns>), kMostRuns * kRunBytes}}},
      few_(launcher.load_dependent(&transfer<kFew>)),
      many_(launcher.load_dependent(&transfer<kMaxBatch>)),
      skip_(launcher.load(&skip_steps)) {}

void Transfers::operator()(const backend::Call& call, Messages sends, Messages receives) const {
  if (sends.empty() && receives.empty()) return;
  const int threads = launcher_.largest.threads;
  const Transfer shared{.states = launcher_.scratch.as<MessageState>(),
                        .counters = counters_,
                        .layout = layout_,
                        .ticket = call.ticket};
  if (sends.size() + receives.size() > kFew) {
    launch(launcher_, many_, threads, call, Batch<kMaxBatch>(shared, sends, receives));
    return;
  }
  const Batch<kFew> batch(shared, sends, receives);
  if (!is_short(batch, threads)) {
    launch(launcher_, few_, threads, call, batch);
    return;
  }
  const ShortBatch dealt = deal_warps(batch, threads);
  const auto holds_part = [&](const ShortKernel& one) {
    return one.burst_bytes >= dealt.part_bytes;
  };
  launch(launcher_, std::find_if(short_.begin(), short_.end() - 1, holds_part)->kernel,
         static_cast<int>(dealt.lanes * dealt.message_warps * kWarp), call, dealt);
}

void Transfers::fast_forward(std::uint64_t steps, StreamView stream) const {
  launcher_.launch(skip_, {1, launcher_.group.size}, {{}, stream, std::chrono::nanoseconds(0)},
                   SkipSteps{{},
                             launcher_.scratch.as<MessageState>(),
                             counters_,
                             steps,
                             layout_.stripes * kSlots * layout_.ring_slot_runs * kWarp});
}

}  // namespace symmem::gpu::messages
