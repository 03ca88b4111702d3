// One-shot all-reduce or reduce of a small message: push the input to every peer, and fold what
// arrives. One link crossing and no fence. An item is read, sent and overwritten by the same
// thread, so it works in place. A rank that has no output stores nothing.

#include <symmem/device/low_latency.cuh>

#include "collectives/reduction/gpu/specialize.cuh"

namespace symmem::reduction {
namespace whole_ll {
namespace {

using namespace device;

template <class Reduction, int kMost>
struct Parameters {
  GroupHandle group;
  unsigned items;
  Pieces<1> input;
  Pieces<1> output;
  Reduction reduction;
};

template <class Reduction, int kMost>
constexpr int kThreads = packet_threads<WordFor<Reduction>, kMost>(/*batches=*/1);

template <class Reduction, int kMost>
__global__ void __launch_bounds__((kThreads<Reduction, kMost>), 1)
    reduce_whole_ll(const __grid_constant__ Parameters<Reduction, kMost> parameter) {
  const auto& p = grid_constant(parameter);
  using Word = WordFor<Reduction>;
  using Mail = Mailbox<Word, kMost, /*kChecked=*/false>;
  const auto fetch = [&](unsigned item) { return load_item<Word>(p.input, 0, item); };
  const auto push = [&](const Session& session, unsigned item, const Payload<Word>& data) {
    Mail(session, item).send_all(data);
  };
  const auto reduce = [&](const Session& session, unsigned item) {
    return Mail(session, item).receive(fetch(item), [&](auto inputs) {
      store_item(p.output, 0, item, p.reduction(GroupSize<kMost>{p.group.size}, inputs));
    });
  };
  run_packets(p.group, {p.items, p.items}, fetch, push, reduce);
}

template <class Reduction, int kMost>
struct Instance {
  static Protocol load(const gpu::Launcher& launcher) {
    return [=, kernel = launcher.load_dependent(&reduce_whole_ll<Reduction, kMost>)](
               const backend::Collective& call, const plan::Reduction& plan) {
      const GroupHandle& group = launcher.group;
      const std::size_t bytes = plan.slices.total;
      const auto items = static_cast<unsigned>(packet_items(bytes, sizeof(WordFor<Reduction>)));
      launcher.launch(
          kernel, launcher.spread(items, kThreads<Reduction, kMost>), call,
          Parameters<Reduction, kMost>{
              .group = {},
              .items = items,
              .input = Pieces<1>::whole(call.input.data, bytes),
              .output = Pieces<1>::whole(call.output.data, plan.slice(group.rank).bytes),
              .reduction = arithmetic_of<Reduction>(plan)});
    };
  }
};

}  // namespace
}  // namespace whole_ll

Protocol load_whole_ll(const gpu::Launcher& launcher) {
  return specialize<whole_ll::Instance, Sizes::small>(launcher);
}

}  // namespace symmem::reduction
