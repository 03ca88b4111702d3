// The GPU protocols. Each `load_` function loads its kernels, and returns what launches them.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "backend/call.hpp"
#include "backend/gpu/launcher.hpp"
#include "collectives/all_to_all_uneven/form.hpp"
#include "collectives/rms_norm/form.hpp"
#include "plan/exchange.hpp"
#include "plan/reduction.hpp"

namespace symmem::gpu {

template <class Plan>
using Protocol = std::function<void(const backend::Collective&, const Plan&)>;

// Data travels in flagged packets. The message must fit the packet slots.
Protocol<plan::Reduction> load_packet_all_reduce(const Launcher& launcher);
Protocol<plan::Reduction> load_packet_reduction(const Launcher& launcher);
Protocol<plan::Exchange> load_packet_exchange(const Launcher& launcher);

// Ranks exchange headers, then use symmetric memory in place and stage the rest. Any size.
Protocol<plan::Reduction> load_bulk_reduction(const Launcher& launcher);
Protocol<plan::Exchange> load_bulk_exchange(const Launcher& launcher);
Protocol<all_to_all_uneven::UnevenExchange> load_uneven_exchange(const Launcher& launcher);
Protocol<rms_norm::Norm> load_rms_norm(const Launcher& launcher);

// The all-reduces that models live on have kernels of their own: sums of floats over 2, 4 or 8
// ranks. Other groups load nothing. `workspaces` has every rank's address.
inline constexpr int kMostUsualRanks = 8;
constexpr bool is_usual_size(int ranks) { return ranks == 2 || ranks == 4 || ranks == 8; }
constexpr bool is_usual_sum(int ranks, const plan::Signature& call) {
  return is_usual_size(ranks) && call.operation == plan::Operation::all_reduce &&
         call.op == ReduceOp::sum &&
         (call.type == DataType::float32 || call.type == DataType::float16 ||
          call.type == DataType::bfloat16);
}
Protocol<plan::Reduction> load_dense_one_shot(const Launcher& launcher,
                                              std::span<std::byte* const> workspaces);
Protocol<plan::Reduction> load_dense_two_shot(const Launcher& launcher,
                                              std::span<std::byte* const> workspaces);
/// The message must be whole vectors, and at least one.
Protocol<plan::Reduction> load_two_shot_sum(const Launcher& launcher);

Protocol<plan::Reduction> load_multicast_all_reduce(const Launcher& launcher);
Protocol<plan::Exchange> load_multicast_all_gather(const Launcher& launcher);

Protocol<plan::Exchange> load_copy_engine_all_gather(const Launcher& launcher,
                                                     std::span<std::byte* const> workspaces);

using Transfer = std::function<void(const backend::Call&, std::span<const backend::Message> sends,
                                    std::span<const backend::Message> receives)>;
Transfer load_transfer(const Launcher& launcher);
std::function<void(std::uint64_t steps, StreamView)> load_transfer_fast_forward(
    const Launcher& launcher);

struct Signals {
  std::function<void(const backend::Call&)> barrier;
  std::function<void(const backend::Call&, int channel)> channel_barrier;
  std::function<void(const backend::Call&, int peer, int channel)> put;
  std::function<void(const backend::Call&, int peer, int channel)> wait;
  std::function<void(const backend::Call&)> catch_up;
};
Signals load_signals(const Launcher& launcher);

std::function<void(std::uint64_t steps, StreamView)> load_fast_forward(const Launcher& launcher);

}  // namespace symmem::gpu
