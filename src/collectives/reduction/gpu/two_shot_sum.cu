// bulk_reduction.cu's two-shot for the usual sums, with every loop unrolled and every offset a
// constant.
//
// A warp takes a chunk of the message at a time, and each rank owns a slice of every chunk.
// Operands that are symmetric on all ranks are used in place. Others go through staging: the same
// thread of each rank then handles the same vectors, and step `s` of a block is:
//
//     wait     for the ranks' step s - 1
//     scatter  round s      push each slice to its owner
//     fold     round s - 1  sum this rank's slice, and keep the result in staging
//     arrive
//     gather   round s - 2  pull the other slices' results, while the arrival is on its way
//
// Inputs take turns in two places. Results need three, since an arrival does not cover its gather.

#include <algorithm>
#include <cstdint>

#include "backend/gpu/bulk.cuh"
#include "backend/gpu/deal.cuh"
#include "backend/gpu/protocols.hpp"
#include "collectives/reduction/gpu/usual_sums.cuh"

namespace symmem::gpu {
namespace two_shot_sum {
namespace {

using device::Vector;

constexpr unsigned kRowBytes = device::Warp::kSize * sizeof(Vector);  // One access of a warp.
constexpr unsigned kChunkBytes = kLoads * kRowBytes;

/// With no barrier to pay for, chunks of half the size keep memory busier.
constexpr int kDirectLoads = kLoads / 2;

/// The staging of one chunk: twice a slice from each rank, and one more. A rank stages no input for
/// itself, so its own two slots and the last hold its results.
SYMMEM_HOST_DEVICE constexpr unsigned berth_bytes(int ranks) {
  return (2 * ranks + 1) * (kChunkBytes / ranks);
}

struct Parameters {
  GroupHandle group;
  Operand input;
  Operand output;
  std::size_t bytes;
  unsigned rounds;
  unsigned round_chunks;
};

/// Each rank's operands, in shared memory.
template <int kRanks>
struct Routes {
  const std::byte* inputs[kRanks];
  std::byte* outputs[kRanks];  // By `steps_to` the rank,
  std::byte* staging[kRanks];  // and likewise.
};

/// Staging, and operands that are used in place.
struct Shared {
  __device__ static Vector load(const std::byte* address) {
    return *global(detail::as<Vector>(address));
  }
  __device__ static void store(std::byte* address, Vector vector) {
    *global(detail::as<Vector>(address)) = vector;
  }
};

/// This rank's own operands. Each vector is touched once, so it should not push staging out of L2.
template <class T, bool kAligned>
struct Own {
  struct Elements {
    T values[sizeof(Vector) / sizeof(T)];
  };

  __device__ static Vector load(const std::byte* address) {
    if constexpr (kAligned) return __ldcs(detail::as<Vector>(address));
    return detail::bit_cast<Vector>(Elements(*detail::as<Elements>(address)));
  }

  __device__ static void store(std::byte* address, Vector vector) {
    if constexpr (kAligned) {
      detail::ptx::store_streaming(detail::as<Vector>(address), vector);
    } else {
      *detail::as<Elements>(address) = detail::bit_cast<Elements>(vector);
    }
  }
};

/// Of this thread's vector within a row.
__device__ unsigned lane_offset() { return threadIdx.x % device::Warp::kSize * sizeof(Vector); }

/// One thread's place in one chunk.
struct Place {
  std::size_t start;  // Of its first vector, in the message.
  unsigned left;      // The message's bytes from there on, up to a chunk's.
  unsigned berth;     // Where that vector's slots begin, in any rank's staging.
  unsigned round;
};

/// A thread's work on a chunk. Only the message's last may not be `kWhole`.
template <class T, int kRanks, int kDepth, bool kAligned, bool kWhole>
class Chunk {
 public:
  __device__ Chunk(const Parameters& p, const Routes<kRanks>& routes, Place place)
      : routes_(routes),
        place_(place),
        rank_(p.group.rank),
        input_(p.input.data + place.start),
        output_(p.output.data + place.start) {}

  __device__ __forceinline__ void scatter() const {
    Vector slices[kRanks][kRows]{};
    for_each_peer([&](int step, int owner) {
      load<Mine>(slices[step], input_ + owner * kSliceBytes, owner);
    });
    for_each_peer([&](int step, int owner) {
      store<Shared>(routes_.staging[step] + input_slot(rank_), slices[step], owner);
    });
  }

  template <bool kStagedInput, bool kStagedOutput>
  __device__ __forceinline__ void fold() const {
    const unsigned slice = rank_ * kSliceBytes;
    Vector inputs[kRanks][kRows]{};
#pragma unroll
    for (int source = 0; source < kRanks; ++source) {
      if constexpr (!kStagedInput) {
        load<Shared>(inputs[source], routes_.inputs[source] + place_.start + slice, rank_);
      } else if (source == rank_) {
        load<Mine>(inputs[source], input_ + slice, rank_);
      } else {
        load<Shared>(inputs[source], routes_.staging[0] + input_slot(source), rank_);
      }
    }

    Vector sums[kRows];
#pragma unroll
    for (unsigned row = 0; row < kRows; ++row) {
      Vector summands[kRanks];
#pragma unroll
      for (int source = 0; source < kRanks; ++source) summands[source] = inputs[source][row];
      sums[row] = detail::add_all<T>(summands);
    }

    if constexpr (kStagedOutput) {
      store<Shared>(routes_.staging[0] + result_slot(rank_), sums, rank_);
      store<Mine>(output_ + slice, sums, rank_);
    } else {
#pragma unroll
      for (int step = 0; step < kRanks; ++step)
        store<Shared>(routes_.outputs[step] + place_.start + slice, sums, rank_);
    }
  }

  __device__ __forceinline__ void gather() const {
    Vector slices[kRanks][kRows]{};
    for_each_peer([&](int step, int owner) {
      load<Shared>(slices[step], routes_.staging[step] + result_slot(owner), owner);
    });
    for_each_peer([&](int step, int owner) {
      store<Mine>(output_ + owner * kSliceBytes, slices[step], owner);
    });
  }

 private:
  using Mine = Own<T, kAligned>;
  static constexpr unsigned kRows = kDepth / kRanks;
  static constexpr unsigned kSliceBytes = kRows * kRowBytes;

  [[nodiscard]] __device__ unsigned input_slot(int source) const {
    return place_.berth + (place_.round % 2 * kRanks + source) * kSliceBytes;
  }

  [[nodiscard]] __device__ unsigned result_slot(int owner) const {
    const unsigned turn = place_.round % 3;
    return place_.berth + (turn * kRanks + (turn < 2 ? owner : 0)) * kSliceBytes;
  }

  template <class Work>
  __device__ __forceinline__ void for_each_peer(Work work) const {
#pragma unroll
    for (int step = 1; step < kRanks; ++step) work(step, (rank_ + step) & (kRanks - 1));
  }

  [[nodiscard]] __device__ bool has_row(int owner, unsigned row) const {
    return kWhole || owner * kSliceBytes + row * kRowBytes < place_.left;
  }

  /// These move `owner`'s slice.
  template <class Access>
  __device__ __forceinline__ void load(Vector (&rows)[kRows], const std::byte* from,
                                       int owner) const {
#pragma unroll
    for (unsigned row = 0; row < kRows; ++row) {
      if (has_row(owner, row)) rows[row] = Access::load(from + row * kRowBytes);
    }
  }

  template <class Access>
  __device__ __forceinline__ void store(std::byte* to, const Vector (&rows)[kRows],
                                        int owner) const {
#pragma unroll
    for (unsigned row = 0; row < kRows; ++row) {
      if (has_row(owner, row)) Access::store(to + row * kRowBytes, rows[row]);
    }
  }

  const Routes<kRanks>& routes_;
  Place place_;
  int rank_;
  const std::byte* input_;
  std::byte* output_;
};

/// Calls `work(chunk)` for this warp's chunks of `kDepth` rows, among the message's bytes from
/// `first` to `end`.
template <class T, bool kAligned, int kDepth, int kRanks, class Work>
__device__ __forceinline__ void for_each_chunk(const Parameters& p, const Session& call,
                                               const Routes<kRanks>& routes, unsigned round,
                                               std::size_t first, std::size_t end, Work work) {
  constexpr unsigned kBytes = kDepth * kRowBytes;
  const unsigned lane = lane_offset();
  const unsigned warps = gridDim.x * (blockDim.x / device::Warp::kSize);
  unsigned chunk = threadIdx.x / device::Warp::kSize * gridDim.x + call.block();
#pragma unroll 1
  for (std::size_t start = first + chunk * kBytes; start < end;
       start += warps * kBytes, chunk += warps) {
    Place place{start + lane, kBytes, chunk * berth_bytes(kRanks) + lane, round};
    if (kAligned && start + kBytes <= end) [[likely]] {
      work(Chunk<T, kRanks, kDepth, kAligned, kAligned>(p, routes, place));
    } else if (place.start < end) {
      place.left = smaller<std::size_t>(end - place.start, kBytes);
      work(Chunk<T, kRanks, kDepth, kAligned, false>(p, routes, place));
    }
  }
}

template <class T, int kRanks>
__device__ __forceinline__ bool run_directly(const Parameters& p, const Session& call,
                                             const Routes<kRanks>& routes, BlockBarrier& barrier) {
  constexpr unsigned kBytes = kDirectLoads * kRowBytes;
  constexpr unsigned kPartBytes = 2 * kBytes;
  const auto fold = [](const auto& chunk) { chunk.template fold<false, false>(); };
  const std::size_t dealt = deal(call, p.bytes, kPartBytes, [&](std::size_t start) {
#pragma unroll 1
    for (unsigned offset = 0; offset < kPartBytes; offset += kBytes) {
      const Place place{start + offset + lane_offset(), kBytes, 0, 0};
      fold(Chunk<T, kRanks, kDirectLoads, true, true>(p, routes, place));
    }
  });
  for_each_chunk<T, true, kDirectLoads>(p, call, routes, 0, dealt, p.bytes, fold);
  return publish_results(p.group, barrier);
}

template <class T, bool kAligned, bool kStagedInput, bool kStagedOutput, int kRanks>
__device__ __forceinline__ bool run_pipeline(const Parameters& p, const Session& call,
                                             const Routes<kRanks>& routes, BlockBarrier& barrier) {
  constexpr unsigned kFoldLag = kStagedInput ? 1 : 0;
  constexpr unsigned kGatherLag = kFoldLag + (kStagedOutput ? 1 : 0);
  const auto in_round = [&](unsigned round, auto work) {
    if (round >= p.rounds) return;  // Also one before the first.
    const std::size_t length = p.round_chunks * kChunkBytes;
    const std::size_t first = round * length;
    for_each_chunk<T, kAligned, kLoads>(p, call, routes, round, first,
                                        smaller(first + length, p.bytes), work);
  };

  const unsigned steps = p.rounds + kGatherLag;
#pragma unroll 1
  for (unsigned step = 0; step < steps; ++step) {
    if (step != 0 && !barrier.wait(std::memory_order_acquire)) return false;
    if constexpr (kStagedInput) in_round(step, [](const auto& chunk) { chunk.scatter(); });
    in_round(step - kFoldLag,
             [](const auto& chunk) { chunk.template fold<kStagedInput, kStagedOutput>(); });
    if (step + 1 != steps) barrier.arrive(std::memory_order_release);
    if constexpr (kStagedOutput)
      in_round(step - kGatherLag, [](const auto& chunk) { chunk.gather(); });
  }
  return kStagedOutput ? release_staging(p.group, barrier) : publish_results(p.group, barrier);
}

/// A rank that is not `kAligned` names no buffer, so all go through staging.
template <class T, int kRanks, bool kAligned>
__device__ __forceinline__ bool run_block(const Parameters& p, const Session& call) {
  __shared__ Routes<kRanks> routes;
  BlockBarrier barrier = block_barrier(p.group, call.block());
  Header<4> header{{kAligned ? p.input.buffer : 0, p.input.offset, kAligned ? p.output.buffer : 0,
                    p.output.offset}};
  call.announce(header);
  const PeerOperand input(call, p.input);
  const PeerOperand output(call, p.output);
  const bool received = call.receive_header(header);
  if (call.has_peer()) {
    const int peer = Session::peer();
    routes.inputs[peer] = input.at(header.extra[1]);
    routes.outputs[steps_to(p.group, peer)] = output.at(header.extra[3]);
    routes.staging[steps_to(p.group, peer)] = workspace(p.group, peer).staging;
  }

  const bool direct = received && input.is(header.extra[0]) && output.is(header.extra[2]);
  if (kAligned && device::Block::all(!call.has_peer() || direct)) [[likely]] {
    return run_directly<T>(p, call, routes, barrier);
  }
  if (!device::Block::all(received)) return false;
  if (kAligned && input.is_shared(call, header.extra[0]))
    return run_pipeline<T, true, false, true>(p, call, routes, barrier);
  if (kAligned && output.is_shared(call, header.extra[2]))
    return run_pipeline<T, true, true, false>(p, call, routes, barrier);
  return run_pipeline<T, kAligned, true, true>(p, call, routes, barrier);
}

template <class T, int kRanks, bool kAligned>
__global__ void __launch_bounds__(kMaxThreads, 1)
    sum_in_two_shots(const __grid_constant__ Parameters p) {
  run_collective(p.group,
                 [&](const Session& call) { return run_block<T, kRanks, kAligned>(p, call); });
}

struct Shape {
  Grid grid;
  unsigned rounds;
  unsigned round_chunks;
};

Shape shape_for(Grid largest, int ranks, std::size_t bytes) {
  const std::size_t direct_chunks = divide_up(bytes, kDirectLoads * kRowBytes);
  const std::size_t blocks = std::min<std::size_t>(direct_chunks, largest.blocks);
  const std::size_t threads = divide_up(direct_chunks, blocks) * device::Warp::kSize;

  // A block's share of a round. Less would not hide the barrier, and more would not stay in L2.
  constexpr std::size_t kShareBytes = 128 * kKiB;
  const std::size_t round_chunks =
      blocks * std::min(kShareBytes / kChunkBytes, kStagingBytes / berth_bytes(ranks) / blocks);
  return {
      {static_cast<int>(blocks), static_cast<int>(std::min<std::size_t>(threads, largest.threads))},
      static_cast<unsigned>(divide_up(bytes, round_chunks * kChunkBytes)),
      static_cast<unsigned>(round_chunks)};
}

}  // namespace
}  // namespace two_shot_sum

Protocol<plan::Reduction> load_two_shot_sum(const Launcher& launcher) {
  using namespace two_shot_sum;
  if (!is_usual_size(launcher.group.size)) return {};
  const UsualKernels kernels(launcher, []<class T>(T, auto size, auto aligned) {
    return &sum_in_two_shots<T, decltype(size)::value, decltype(aligned)::value>;
  });
  return [=](const backend::Collective& call, const plan::Reduction& reduction) {
    const std::size_t bytes = reduction.slices.total;
    const auto [grid, rounds, round_chunks] =
        shape_for(launcher.largest, launcher.group.size, bytes);
    launcher.launch(kernels.choose(call, reduction, sizeof(Vector)), grid, call,
                    Parameters{{}, call.input, call.output, bytes, rounds, round_chunks}, bytes);
  };
}

}  // namespace symmem::gpu
