// One-shot all-reduce of a small message: push the input to every peer, and fold what arrives.
// One link crossing and no fence. A word is read, sent and overwritten by the same thread, so it
// works in place.

#include "backend/gpu/packets.cuh"
#include "backend/gpu/protocols.hpp"
#include "collectives/reduction/gpu/reduction_kernels.cuh"

namespace symmem::gpu {
namespace {

struct AllReducePackets {
  GroupHandle group;
  const std::byte* input;
  std::byte* output;
  unsigned bytes;
  ReduceOp op;
};

template <class T, class Op, int kWidth>
__global__ void __launch_bounds__(kMaxPacketThreads, 1)
    all_reduce_packets(const __grid_constant__ AllReducePackets p) {
  const GroupHandle& group = p.group;
  const unsigned words = (p.bytes + sizeof(Word) - 1) / sizeof(Word);
  const plan::Ranks all{0, group.size};

  const auto fetch = [&](unsigned at) { return load_word(p.input, p.bytes, at * sizeof(Word)); };
  const auto push = [&](const Session& call, unsigned at, Word word) {
    send_to_all<kWidth>(call, all, slot_of(group, group.rank, at), word);
  };
  const auto reduce = [&](const Session& call, unsigned at) {
    Word word = fetch(at);
    if (!fold<T, kWidth>(call, all, at, as_op<Op>(p.op), word)) return false;
    store_word(p.output, p.bytes, at * sizeof(Word), word);
    return true;
  };
  run_packets(group, {words, words}, fetch, push, reduce);
}

}  // namespace

Protocol<plan::Reduction> load_packet_all_reduce(const Launcher& launcher) {
  const ReductionKernels kernels(launcher, [&]<class T, class Op>(T, Op) {
    return with_poll_width<Op>(launcher.group.size, [](auto width) {
      return &all_reduce_packets<T, Op, decltype(width)::value>;
    });
  });
  return [=](const backend::Collective& call, const plan::Reduction& reduction) {
    const std::size_t bytes = reduction.slices.total;
    launcher.launch(
        kernels[reduction], launcher.spread_packets(packet_slots(bytes)), call,
        AllReducePackets{
            {}, call.input.data, call.output.data, static_cast<unsigned>(bytes), reduction.op});
  };
}

}  // namespace symmem::gpu
