// All-reduce, residual add and RMSNorm in one kernel. Each block takes its own rows, a batch a
// round:
//
//     stage  unless the inputs are symmetric: copy the batch to this rank's staging; barrier
//     sum    two-shot only: fold this rank's share of the rows into its staging; barrier
//     norm   pull each row from every rank's input, or from the rank that summed it
//
// Rounds use two sets of staging in turn, so a barrier also frees the set that the next round
// fills.

#include <algorithm>
#include <array>
#include <utility>

#include "backend/gpu/protocols.hpp"
#include "collectives/reduction/gpu/reduction_kernels.cuh"
#include "collectives/rms_norm/gpu/normalize.cuh"

namespace symmem::gpu {
namespace rms_norm {
namespace {

struct Parameters {
  GroupHandle group;
  Operand input;
  NormPlan norm;
  std::size_t block_rows;
  unsigned batch_rows;
  unsigned owner_rows;  // Of a batch, that one rank sums. 0 in a one-shot.
  unsigned slot_bytes;  // A block has four: inputs and sums, twice.

  [[nodiscard]] __device__ unsigned slot(unsigned block, unsigned round, unsigned index) const {
    return (block * 4 + round % 2 * 2 + index) * slot_bytes;
  }
};

/// In shared memory.
struct Tables {
  std::byte* inputs[kMaxGpuRanks];
  std::byte* owners[kMaxGpuRanks];  // The staging of the rank that sums each share of a batch.
  Squares squares;
};

struct Batch {
  std::size_t first;
  unsigned rows;
  std::size_t inputs;  // From `Tables::inputs` to the first row.
  unsigned sums;       // From `Tables::owners` to the owner's first sum.
};

/// Blocks start their shares on different ranks, so that even short batches use every link.
__device__ unsigned share_of(const Parameters& p, unsigned block, int rank) {
  return (rank + block * p.batch_rows) % p.group.size;
}

template <class T>
__device__ void sum_share(const Parameters& p, unsigned block, const Tables& tables,
                          const Batch& batch) {
  const Range rows =
      Range{0, batch.rows}.part(share_of(p, block, p.group.rank) * p.owner_rows, p.owner_rows);
  const device::Places from(
      Shifted<T>{tables.inputs, batch.inputs + rows.offset * p.norm.row_bytes}, p.group.size);
  device::reduce<kLoads>(device::Block(),
                         global(detail::as<T>(workspace(p.group).staging + batch.sums)), from,
                         rows.bytes * p.norm.hidden);
}

/// Which loops a kernel has. One kernel with them all would spill, and ranks need not use the same.
struct Variant {
  int sources;  // Of a row: 1 in a two-shot, else the group's size. 0 stands for any.
  bool whole;   // This rank's operands are aligned, and rows end at a vector's end.
};

template <int kSources, bool kWhole, class T, class LastRead>
__device__ __forceinline__ void normalize(const Parameters& p, const Tables& tables,
                                          const Batch& batch, Normalizer<T>& normalizer,
                                          LastRead last_read) {
  const NormPlan& norm = p.norm;
  const bool two_shot = kSources == 1 || (kSources == 0 && p.owner_rows != 0);
  const int count = kSources != 0 ? kSources : two_shot ? 1 : p.group.size;
  const auto sources = [&](unsigned row) -> device::Places<Shifted<std::byte>> {
    if (!two_shot) return {{tables.inputs, batch.inputs + row * norm.row_bytes}, count};
    return {{tables.owners + row / p.owner_rows, batch.sums + row % p.owner_rows * norm.row_bytes},
            count};
  };
  if constexpr (kSources == 1 || kSources == 2) {
    normalizer.template stream<kSources>(batch.first, batch.rows, sources, last_read);
  } else {
    normalizer.template run<kWhole>(batch.first, batch.rows, sources, last_read);
  }
}

template <class T, int kSources, bool kWhole>
__device__ __forceinline__ bool run_block(const Parameters& p, const Session& call) {
  __shared__ Tables tables;
  const GroupHandle& group = p.group;
  const NormPlan& norm = p.norm;
  const unsigned block = call.block();
  BlockBarrier barrier = block_barrier(group, block);

  Header<2> header{{p.input.buffer, p.input.offset}};
  call.announce(header);
  const PeerOperand input(call, p.input);
  Normalizer<T> normalizer(norm, tables.squares);
  if (!device::Block::all(call.receive_header(header))) return false;

  // A misaligned input is staged, so that how a rank reads its peers depends only on its own
  // operands.
  std::byte* theirs = input.at(header.extra[1]);
  const bool usable =
      input.is(header.extra[0]) && detail::low_bits(theirs) % sizeof(device::Vector) == 0;
  const bool staged = !device::Block::all(!call.has_peer() || usable);
  const bool two_shot = kSources <= 1 && p.owner_rows != 0;
  if (call.has_peer()) {
    std::byte* staging = workspace(group, Session::peer()).staging;
    if (two_shot) tables.owners[share_of(p, block, Session::peer())] = staging;
    tables.inputs[Session::peer()] = staged ? staging : theirs;
  }
  device::Block::sync();
  // As in `release_operands` and `release_staging`, but split round the last pass.
  const bool holds_peers = (!staged && !two_shot) || group.internal.peers.stride == 0;

  const std::size_t end = smaller(norm.tokens, (block + 1) * p.block_rows);
  std::size_t row = block * p.block_rows;
  const bool has_rows = row < end;
  bool in_time = true;
#pragma unroll 1
  for (unsigned round = 0; row < end; row += p.batch_rows, ++round) {
    const Batch batch{row, static_cast<unsigned>(smaller<std::size_t>(p.batch_rows, end - row)),
                      staged ? p.slot(block, round, 0) : row * norm.row_bytes,
                      p.slot(block, round, 1)};
    if (staged) {
      device::copy<kLoads>(device::Block(), global(workspace(group).staging + batch.inputs),
                           p.input.data + row * norm.row_bytes, batch.rows * norm.row_bytes);
      if (!barrier.arrive_and_wait(std::memory_order_acq_rel)) return false;
    }
    if (two_shot) {
      sum_share<T>(p, block, tables, batch);
      if (!barrier.arrive_and_wait(std::memory_order_acq_rel)) return false;
    }

    normalize<kSources, kWhole>(p, tables, batch, normalizer, [&] {
      const bool last = row + batch.rows == end;
      if (last && holds_peers) {
        barrier.arrive(kDoneReading);
      } else {
        device::Block::sync();
      }
      if (last) in_time = Session::read_in_time(group);
    });
  }
  return (!holds_peers || !has_rows || barrier.wait(kDoneReading)) && in_time;
}

/// The template arguments are a `Variant`, which nvcc cannot pass whole to a kernel.
template <class T, int kSources, bool kWhole>
__global__ void __launch_bounds__(kMaxThreads, 1)
    all_reduce_rms_norm(const __grid_constant__ Parameters p) {
  run_collective(p.group,
                 [&](const Session& call) { return run_block<T, kSources, kWhole>(p, call); });
}

/// In order of preference.
constexpr std::array kVariants{Variant{1, true}, Variant{2, true}, Variant{4, true},
                               Variant{8, true}, Variant{0, true}, Variant{0, false}};

template <class T, std::size_t... kIndex>
auto load_variants(const Launcher& launcher, std::index_sequence<kIndex...> /*indices*/) {
  return std::array{launcher.load_dependent(
      &all_reduce_rms_norm<T, kVariants[kIndex].sources, kVariants[kIndex].whole>)...};
}

std::size_t choose_variant(const Parameters& p, int ranks) {
  const NormPlan& norm = p.norm;
  const auto bits = [](const void* address) { return reinterpret_cast<std::uintptr_t>(address); };
  const bool whole = (norm.row_bytes | bits(norm.residual) | bits(norm.weight) |
                      bits(norm.residual_out) | bits(norm.output)) %
                         sizeof(device::Vector) ==
                     0;
  // The variants of one and two sources need a warp for each segment of a row.
  int sources = p.owner_rows != 0 ? 1 : ranks;
  if (norm.row_warps < norm.row_segments || (p.owner_rows == 0 && ranks == 1)) sources = 0;
  return std::ranges::find_if(kVariants,
                              [&](Variant variant) {
                                return variant.whole == whole &&
                                       (variant.sources == sources || variant.sources == 0);
                              }) -
         kVariants.begin();
}

struct Launch {
  Grid grid;
  Parameters parameters;
};

Launch plan_launch(const Launcher& launcher, const backend::Collective& call,
                   const symmem::rms_norm::Norm& operands) {
  const auto row_bytes = static_cast<unsigned>(operands.hidden * size_of(call.signature.type));
  const auto segments = static_cast<unsigned>(divide_up(row_bytes, kSegmentBytes));
  const unsigned padded_row = segments * kSegmentBytes;
  const std::size_t slot_rows = kStagingBytes / 4 / padded_row;  // Of all blocks together.

  const std::size_t tokens = std::max<std::size_t>(operands.tokens, 1);
  const std::size_t block_rows =
      divide_up(tokens, std::min<std::size_t>(launcher.largest.blocks, slot_rows));
  const std::size_t blocks = divide_up(tokens, block_rows);
  const auto batch_rows = static_cast<unsigned>(std::min(block_rows, slot_rows / blocks));
  const unsigned warps =
      std::clamp(batch_rows * segments, 4U, launcher.largest.threads / device::Warp::kSize);
  const unsigned row_warps = std::min(segments, warps);
  const bool two_shot = call.signature.algorithm() == Algorithm::two_shot;

  return {{static_cast<int>(blocks), static_cast<int>(warps * device::Warp::kSize)},
          {.group = {},
           .input = call.input,
           .norm = {operands, call.output.data, row_bytes, segments, row_warps, warps / row_warps,
                    1 / static_cast<float>(operands.hidden)},
           .block_rows = block_rows,
           .batch_rows = batch_rows,
           .owner_rows =
               two_shot ? static_cast<unsigned>(divide_up(batch_rows, launcher.group.size)) : 0,
           .slot_bytes = batch_rows * padded_row}};
}

}  // namespace
}  // namespace rms_norm

Protocol<symmem::rms_norm::Norm> load_rms_norm(const Launcher& launcher) {
  using namespace rms_norm;
  const ByFloat<std::array<Kernel, kVariants.size()>> kernels([&]<class T>(T) {
    return load_variants<T>(launcher, std::make_index_sequence<kVariants.size()>());
  });
  return [=](const backend::Collective& call, const symmem::rms_norm::Norm& operands) {
    const auto [grid, parameters] = plan_launch(launcher, call, operands);
    launcher.launch(kernels[call.signature.type][choose_variant(parameters, launcher.group.size)],
                    grid, call, parameters,
                    operands.tokens * parameters.norm.row_bytes * launcher.group.size);
  };
}

}  // namespace symmem::gpu
