// Any `plan::Reduction` of a small message. Sources push each slice to its owner, which folds it
// and, in a two-shot, pushes the result on to the destinations. One or two link crossings and no
// fence.
//
// In place, a word of another owner's slice is overwritten only by that owner's result, which
// cannot arrive before the word was read.

#include "backend/cuda/protocols/bounds.cuh"
#include "backend/cuda/protocols/packets.cuh"
#include "backend/cuda/protocols/protocols.hpp"
#include "backend/cuda/protocols/reduction_kernels.cuh"

namespace symmem::cuda {
namespace {

struct ReducePackets {
  GroupHandle group;
  const std::byte* input;
  std::byte* output;
  plan::Reduction plan;
  unsigned row_words;  // Of the longest slice. Each row starts a new word.
  unsigned stride;     // Slots for each sender's part. Its result follows.
  Bounds bounds;

  /// Where word `at` of a slice lies. Past the slice's end, `offset >= bytes`.
  struct Place {
    std::size_t row;
    std::size_t start;  // Of the slice within an input row.
    std::size_t bytes;
    std::size_t offset;

    __device__ explicit operator bool() const { return offset < bytes; }
  };

  [[nodiscard]] __device__ Place locate(int owner, unsigned at) const {
    const unsigned row = plan.rows == 1 ? 0 : at / row_words;
    if (!plan.owners.contains(owner) || row >= plan.rows) return {};
    const plan::Range slice = bounds(plan.slices, owner);
    return {row, slice.offset, slice.bytes, (at - row * row_words) * sizeof(Word)};
  }

  [[nodiscard]] __device__ Word load(const Place& place) const {
    return load_word(input + place.row * plan.slices.total + place.start, place.bytes,
                     place.offset);
  }

  __device__ void store(const Place& place, Word word) const {
    const std::size_t start = plan.delivers() ? place.start : place.row * place.bytes;
    store_word(output + start, place.bytes, place.offset, word);
  }

  [[nodiscard]] __device__ unsigned result_slot(int owner, unsigned at) const {
    return slot_of(group, owner, stride + at);
  }
};

template <class T, class Op, int kWidth>
__global__ void __launch_bounds__(kMaxPacketThreads)
    reduce_packets(const __grid_constant__ ReducePackets p) {
  await_stream();
  const GroupHandle& group = p.group;
  const device::Threads threads = interleaved_grid();
  const bool is_source = p.plan.sources.contains(group.rank);
  const bool is_destination = p.plan.destinations.contains(group.rank);
  const unsigned remote_words = (group.size - 1) * p.stride;

  const auto fetch = [&](unsigned item) -> Outgoing {
    const int owner = rank_after(group, 1 + item / p.stride);
    const unsigned at = item % p.stride;
    const auto place = p.locate(owner, at);
    if (!place) return {};
    return {owner, slot_of(group, group.rank, at), p.load(place)};
  };
  bool ok = false;
  const Call call =
      open_and_push(group, is_source ? remote_words : 0, ok, fetch,
                    [](const Call& open, unsigned, const Outgoing& word) { send(open, word); });

#pragma unroll 1
  for (unsigned at = threads.index; ok && at < p.stride; at += threads.count) {
    const auto place = p.locate(group.rank, at);
    if (!place) continue;
    Word word = is_source ? p.load(place) : 0;
    ok = fold<T, kWidth>(call, p.plan.sources, at, as_op<Op>(p.plan.op), word);
    if (!ok) break;
    if (p.plan.delivers())
      send_to_all<kWidth>(call, p.plan.destinations, p.result_slot(group.rank, at), word);
    if (is_destination || !p.plan.delivers()) p.store(place, word);
  }

#pragma unroll 1
  for (unsigned item = threads.index; ok && is_destination && item < remote_words;
       item += threads.count) {
    const int owner = rank_after(group, 1 + item / p.stride);
    const unsigned at = item % p.stride;
    const auto place = p.locate(owner, at);
    if (!place) continue;
    Word word = 0;
    ok = receive(call, owner, p.result_slot(owner, at), word);
    if (ok) p.store(place, word);
  }
  call.close(ok);
}

}  // namespace

Protocol<plan::Reduction> load_packet_reduction(const Launcher& launcher) {
  const int ranks = launcher.group.size;
  const ReductionKernels kernels(launcher, [&]<class T, class Op>(T, Op) {
    return with_poll_width<Op>(
        ranks, [](auto width) { return &reduce_packets<T, Op, decltype(width)::value>; });
  });
  return [=](const backend::Collective& call, const plan::Reduction& reduction) {
    const std::size_t stride = packet_slots(reduction.slices.longest, reduction.rows);
    launcher.launch(
        kernels[reduction], launcher.spread_packets(stride * larger(ranks - 1, 1)), call,
        ReducePackets{{},
                      call.input.data,
                      call.output.data,
                      reduction,
                      static_cast<unsigned>(divide_up(reduction.slices.longest, sizeof(Word))),
                      static_cast<unsigned>(stride),
                      Bounds(reduction.slices, ranks)});
  };
}

}  // namespace symmem::cuda
