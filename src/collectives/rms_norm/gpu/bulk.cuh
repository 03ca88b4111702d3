// The fused norm at any size. Each block takes its own rows, a batch a round:
//
//     stage  unless the inputs are symmetric: copy the batch to this rank's staging; barrier
//     sum    two-shot only: fold this rank's share of the rows into its staging; barrier
//     norm   pull each row from every rank's input, or from the rank that summed it
//
// Rounds use two sets of staging in turn, so a barrier also frees the set that the next round
// fills.
//
// By multicast, a rank has the switch sum its share and store that to every rank's staging, where
// it takes the place of the staged inputs. The norm is then local. <symmem/device/multicast.cuh>
// says which places the switch reaches, and why each wait is followed by an alias fence.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <type_traits>

#include <symmem/device/multicast.cuh>
#include <symmem/device/reduce.cuh>
#include <symmem/device/staging.cuh>

#include "backend/gpu/context.hpp"
#include "collectives/rms_norm/gpu/normalize.cuh"

namespace symmem::rms_norm::bulk {

struct Parameters {
  GroupHandle group;
  Operand input;
  NormPlan norm;
  std::size_t block_rows;
  unsigned batch_rows;
  unsigned owner_rows;  // Of a batch, that one rank sums. 0 in a one-shot.
  unsigned set_bytes;   // A block has two sets of staging: a batch's inputs, and then its sums.
  unsigned input_bytes;

  [[nodiscard]] __device__ unsigned set(unsigned block, unsigned round) const {
    return (block * 2 + round % 2) * set_bytes;
  }
};

/// Its `input` names a buffer only if the switch reaches its rows there.
template <class Switch>
struct MulticastParameters : Parameters {
  std::byte* staging;  // Its multicast address.
  Switch fabric;
};

template <class AnyParameters>
constexpr bool kByMulticast = !std::is_same_v<AnyParameters, Parameters>;

/// In shared memory.
struct Tables {
  std::byte* inputs[kMaxGpuRanks];
  std::byte* owners[kMaxGpuRanks];  // The staging of the rank that sums each share of a batch.
  Statistics statistics;
};

struct Batch {
  std::size_t first;
  unsigned rows;
  std::size_t inputs;  // From `Tables::inputs` to the first row.
  unsigned sums;       // From `Tables::owners` to the owner's first sum.
};

/// Blocks start their shares on different ranks, so that even short batches use every link.
__device__ inline unsigned share_of(const Parameters& p, unsigned block, int rank) {
  return (rank + block * p.batch_rows) % p.group.size;
}

template <class T, bool kWhole>
__device__ void sum_share(const Parameters& p, unsigned block, const Tables& tables,
                          const Batch& batch) {
  const Range rows =
      Range{0, batch.rows}.part(share_of(p, block, p.group.rank) * p.owner_rows, p.owner_rows);
  const Shifted<T> from{tables.inputs, batch.inputs + rows.offset * p.norm.row_bytes};
  const Places to = only(global(staging(p.group) + batch.sums));
  dispatch_group_size(p.group.size, [&]<int kMost>(std::integral_constant<int, kMost>) {
    fold<kBulkLoads, kWhole ? Alignment::vectors : Alignment::any>(
        Warps::of_block(), to, from, GroupSize<kMost>{p.group.size}, rows.bytes * p.norm.row_bytes,
        Reduction<T>{});
  });
}

/// Shares are whole lines here, and need not be rows. The last may run on into the set's padding.
template <class T, class Switch>
__device__ __forceinline__ void relay_share(const MulticastParameters<Switch>& p,
                                            const Batch& batch, bool staged) {
  const std::size_t bytes = round_up(batch.rows * p.norm.row_bytes, sizeof(Vector));
  const std::size_t longest = round_up(divide_up(bytes, p.group.size), arch::kLineBytes);
  const Range share = Range{0, bytes}.part(p.group.rank * longest, longest);
  const std::byte* from = (staged ? p.staging : p.input.multicast) + batch.inputs + share.offset;
  std::byte* to = p.staging + batch.sums + share.offset;
  relay_vectors(
      Warps::of_block(), share.bytes,
      [&](std::size_t at) { return p.fabric.template load_sum<T>(from + at); },
      [&](std::size_t at, Vector sums) { p.fabric.store(to + at, sums); });
}

/// Which loops a kernel has. One kernel with them all would spill, and ranks need not use the same.
struct Variant {
  int sources;  // Of a row: 1 once it is summed, else the group's size. 0 stands for any.
  bool whole;   // This rank's operands are aligned, and rows end at a vector's end.
};

template <int kSources, bool kWhole, class T, bool kDynamic, class AnyParameters, class LastRead>
__device__ __forceinline__ void normalize(const AnyParameters& p, const Tables& tables,
                                          const Batch& batch, Normalizer<T, kDynamic>& normalizer,
                                          LastRead last_read) {
  const NormPlan& norm = p.norm;
  const bool two_shot = kSources == 1 || (kSources == 0 && p.owner_rows != 0);
  const int count = kSources != 0 ? kSources : two_shot ? 1 : p.group.size;
  const auto sources = [&](unsigned row) -> Places<Shifted<std::byte>> {
    if (kByMulticast<AnyParameters>) return {{tables.owners, batch.sums + row * norm.row_bytes}, 1};
    if (!two_shot) return {{tables.inputs, batch.inputs + row * norm.row_bytes}, count};
    return {{tables.owners + row / p.owner_rows, batch.sums + row % p.owner_rows * norm.row_bytes},
            count};
  };
  if constexpr (kSources == 1 || kSources == 2) {
    normalizer.template stream<kSources>(batch.first, batch.rows, sources, last_read);
  } else {
    normalizer.template run<kSources, kWhole>(batch.first, batch.rows, sources, last_read);
  }
}

template <class T, int kSources, bool kWhole, bool kDynamic, class AnyParameters>
// NOLINTNEXTLINE(readability-function-cognitive-complexity): one body serves three protocols.
__device__ __forceinline__ bool run_block(const AnyParameters& p, const Session& session) {
  constexpr bool kMulticast = kByMulticast<AnyParameters>;
  __shared__ Tables tables;
  const GroupHandle& group = p.group;
  const NormPlan& norm = p.norm;
  const unsigned block = session.block();
  std::conditional_t<kMulticast, MulticastBarrier, SessionBarrier> barrier(session);

  Negotiation<1, kMulticast ? 1 : 0> negotiation(session, {p.input}, {{p.input.offset}});
  Normalizer<T, kDynamic> normalizer(norm, tables.statistics);
  if constexpr (kDynamic) norm.scales.clear_padding(session.grid().index, session.grid().count);
  if (!negotiation.receive()) return false;

  // A misaligned input is staged, so that how a rank reads its peers depends only on its own
  // operands.
  const PeerOperand theirs = negotiation.theirs(0);
  bool in_place = theirs.data != nullptr && theirs.phase % sizeof(Vector) == 0;
  if constexpr (kMulticast) in_place = in_place && negotiation.extra(0) == p.input.offset;
  const bool staged = !session.holds_for_all_ranks(in_place);
  const bool two_shot = !kMulticast && kSources <= 1 && p.owner_rows != 0;
  if constexpr (kMulticast) {
    if (threadIdx.x == 0) tables.owners[0] = staging(group);
    if (!staged) MulticastBarrier::fence_aliases();  // Otherwise a barrier precedes the switch.
  } else {
    if (session.has_peer()) {
      std::byte* their_staging = staging(group, Session::peer());
      if (two_shot) tables.owners[share_of(p, block, Session::peer())] = their_staging;
      tables.inputs[Session::peer()] = staged ? their_staging : theirs.data;
    }
    Block::sync();
  }
  // As in `release_operands` and `release_staging`, but split round the last pass.
  const bool holds_peers = !kMulticast && ((!staged && !two_shot) || barrier.must_hold_staging());

  const std::size_t end = smaller(norm.tokens, (block + 1) * p.block_rows);
  std::size_t row = block * p.block_rows;
  const bool has_rows = row < end;
  bool in_time = true;
#pragma unroll 1
  for (unsigned round = 0; row < end; row += p.batch_rows, ++round) {
    const Batch batch{row, static_cast<unsigned>(smaller<std::size_t>(p.batch_rows, end - row)),
                      staged ? p.set(block, round) : row * norm.row_bytes,
                      p.set(block, round) + p.input_bytes};
    if (staged) {
      fan_out<kBulkLoads, kWhole ? Alignment::vectors : Alignment::any>(
          Warps::of_block(), only(global(staging(group) + batch.inputs)),
          p.input.data + row * norm.row_bytes, batch.rows * norm.row_bytes);
      if (!barrier.arrive_and_wait(std::memory_order_acq_rel)) return false;
    }
    if constexpr (kMulticast) relay_share<T>(p, batch, staged);
    if (two_shot) sum_share<T, kWhole>(p, block, tables, batch);
    if ((kMulticast || two_shot) && !barrier.arrive_and_wait(std::memory_order_acq_rel))
      return false;

    normalize<kSources, kWhole>(p, tables, batch, normalizer, [&] {
      const bool last = row + batch.rows == end;
      if (last && holds_peers) {
        barrier.arrive(kDoneReading);
      } else {
        Block::sync();
      }
      if (last) in_time = read_in_time(group);
    });
  }
  return (!holds_peers || !has_rows || barrier.wait(kDoneReading)) && in_time;
}

/// `kSources` and `kWhole` are a `Variant`, which nvcc cannot pass whole to a kernel.
template <class T, int kSources, bool kWhole, bool kDynamic>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    all_reduce_rms_norm(const __grid_constant__ Parameters parameter) {
  const auto& p = grid_constant(parameter);
  run_collective(p.group, [&](const Session& session) {
    return run_block<T, kSources, kWhole, kDynamic>(p, session);
  });
}

template <class T, int kSources, bool kWhole, bool kDynamic, class Switch>
__global__ void __launch_bounds__(arch::kMaxThreads, 1)
    rms_norm_multicast(const __grid_constant__ MulticastParameters<Switch> parameter) {
  const auto& p = grid_constant(parameter);
  run_collective(p.group, [&](const Session& session) {
    return run_block<T, kSources, kWhole, kDynamic>(p, session);
  });
}

/// The first of `variants` that can normalise rows from so many `sources`.
inline std::size_t choose_variant(std::span<const Variant> variants, const Parameters& p,
                                  int sources) {
  const NormPlan& norm = p.norm;
  const auto bits = [](const void* address) { return reinterpret_cast<std::uintptr_t>(address); };
  const bool whole = (norm.row_bytes | bits(norm.residual) | bits(p.input.data) |
                      bits(norm.weight) | bits(norm.residual_out) | bits(norm.output)) %
                         sizeof(Vector) ==
                     0;
  // The variants of one and two sources need a warp for each segment of a row.
  if (norm.row_warps < norm.row_segments) sources = 0;
  return std::ranges::find_if(variants,
                              [&](Variant variant) {
                                return (whole || !variant.whole) &&
                                       (variant.sources == sources || variant.sources == 0);
                              }) -
         variants.begin();
}

struct Launch {
  gpu::Grid grid;
  Parameters parameters;
};

inline Launch plan_launch(gpu::Grid largest, std::size_t ranks, const backend::Collective& call,
                          const Norm& operands) {
  const auto row_bytes = static_cast<unsigned>(operands.hidden * size_of(call.signature.type));
  const auto segments = static_cast<unsigned>(divide_up(row_bytes, kSegmentBytes));
  const unsigned padded_row = segments * kSegmentBytes;
  const std::size_t set_rows = kStagingBytes / 2 / padded_row;  // Of all blocks together.
  const bool two_shot = algorithm_of(call.signature.kernel) == Algorithm::two_shot;

  const std::size_t tokens = std::max<std::size_t>(operands.tokens, 1);
  const std::size_t block_rows =
      divide_up(tokens, std::min<std::size_t>(largest.blocks, set_rows / 2));
  const std::size_t blocks = divide_up(tokens, block_rows);
  const std::size_t room = set_rows / blocks;
  const auto batch_rows =
      static_cast<unsigned>(std::min(block_rows, two_shot ? room * ranks / (ranks + 1) : room));
  const auto owner_rows = static_cast<unsigned>(two_shot ? divide_up(batch_rows, ranks) : 0);
  const unsigned warps = std::clamp(batch_rows * segments, 4U, largest.threads / Warp::kSize);
  const unsigned row_warps = std::min(segments, warps);

  return {{static_cast<int>(blocks), static_cast<int>(warps * Warp::kSize)},
          {.group = {},
           .input = call.input,
           .norm = {NormCall::of(call, operands), segments, row_warps, warps / row_warps},
           .block_rows = block_rows,
           .batch_rows = batch_rows,
           .owner_rows = owner_rows,
           .set_bytes = (batch_rows + owner_rows) * padded_row,
           .input_bytes = batch_rows * padded_row}};
}

/// From a launch's `Parameters`, and the multicast address of the staging.
template <class Switch = NvSwitch>
MulticastParameters<Switch> by_multicast(Parameters p, std::byte* staging, Switch fabric = {}) {
  const auto address = reinterpret_cast<std::uintptr_t>(p.input.multicast);
  if (address == 0 || (address | p.norm.row_bytes) % sizeof(Vector) != 0) p.input = {p.input.data};
  p.input_bytes = 0;
  return {p, staging, fabric};
}

/// In order of preference.
inline constexpr std::array kMulticastVariants{Variant{1, true}, Variant{0, false}};

}  // namespace symmem::rms_norm::bulk
