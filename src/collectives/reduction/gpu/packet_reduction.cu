// Any `plan::Reduction` of a small message. Sources push each slice to its owner, which folds it
// and, in a two-shot, pushes the result on to the destinations. One or two link crossings and no
// fence.
//
// In place, a word of another owner's slice is overwritten only by that owner's result, which
// cannot arrive before the word was read.

#include "backend/gpu/bounds.cuh"
#include "backend/gpu/packets.cuh"
#include "backend/gpu/protocols.hpp"
#include "collectives/reduction/gpu/reduction_kernels.cuh"

namespace symmem::gpu {
namespace {

struct ReducePackets {
  GroupHandle group;
  const std::byte* input;
  std::byte* output;
  plan::Reduction plan;
  unsigned row_words;  // Of the longest slice. Each row starts a new word.
  unsigned slots;      // For each sender's part. Its result follows.
  unsigned stride;     // Items for each slice.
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
    const Range slice = bounds(plan.slices, owner);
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
    return slot_of(group, owner, slots + at);
  }
};

template <class T, class Op, int kWidth>
__global__ void __launch_bounds__(kMaxPacketThreads, 1)
    reduce_packets(const __grid_constant__ ReducePackets p) {
  const GroupHandle& group = p.group;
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
  const auto push = [](const Session& call, unsigned, const Outgoing& word) { send(call, word); };

  const auto reduce = [&](const Session& call, unsigned at) {
    const auto place = p.locate(group.rank, at);
    if (!place) return true;
    Word word = is_source ? p.load(place) : 0;
    if (!fold<T, kWidth>(call, p.plan.sources, at, as_op<Op>(p.plan.op), word)) return false;
    if (p.plan.delivers())
      send_to_all<kWidth>(call, p.plan.destinations, p.result_slot(group.rank, at), word);
    if (is_destination || !p.plan.delivers()) p.store(place, word);
    return true;
  };
  const auto gather = [&](const Session& call, int owner, unsigned at) {
    const auto place = p.locate(owner, at);
    if (!place) return true;
    Word word = 0;
    if (!receive(call, owner, p.result_slot(owner, at), word)) return false;
    p.store(place, word);
    return true;
  };

  // This rank's slice comes first, so no thread waits for a result while it owes one.
  run_packets(group, {is_source ? remote_words : 0, p.stride + (is_destination ? remote_words : 0)},
              fetch, push, [&](const Session& call, unsigned item) {
                return item < p.stride
                           ? reduce(call, item)
                           : gather(call, rank_after(group, item / p.stride), item % p.stride);
              });
}

}  // namespace

Protocol<plan::Reduction> load_packet_reduction(const Launcher& launcher) {
  const int ranks = launcher.group.size;
  const ReductionKernels kernels(launcher, [&]<class T, class Op>(T, Op) {
    return with_poll_width<Op>(
        ranks, [](auto width) { return &reduce_packets<T, Op, decltype(width)::value>; });
  });
  return [=](const backend::Collective& call, const plan::Reduction& reduction) {
    const std::size_t slots = packet_slots(reduction.slices.longest, reduction.rows);
    const auto [grid, stride] = launcher.spread_pieces(slots, larger(ranks - 1, 1));
    launcher.launch(
        kernels[reduction], grid, call,
        ReducePackets{{},
                      call.input.data,
                      call.output.data,
                      reduction,
                      static_cast<unsigned>(divide_up(reduction.slices.longest, sizeof(Word))),
                      static_cast<unsigned>(slots),
                      stride,
                      Bounds(reduction.slices, ranks)});
  };
}

}  // namespace symmem::gpu
