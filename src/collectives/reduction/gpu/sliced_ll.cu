// Reduce-scatter of a small message, and with a second phase its two-shot. No fence.
//
//     phase 0  a thread pushes its item of each slice to the owner, and folds this rank's
//     phase 1  it pushes the result to every peer, and stores the other owners'
//
// A thread overwrites only what it has read itself, so it works in place. A rank that is not a
// source pushes zeros, and one that is not a destination stores nothing.

#include <symmem/device/low_latency.cuh>

#include "collectives/reduction/gpu/specialize.cuh"

namespace symmem::reduction {
namespace sliced_ll {
namespace {

using namespace device;

/// A reduce-scatter's matrix.
struct Rows {
  ItemRows items;
  unsigned input_bytes;
  unsigned output_bytes;

  struct Place {
    unsigned item;
    unsigned input_shift = 0;
    unsigned output_shift = 0;
  };

  [[nodiscard]] __device__ Place locate(unsigned item) const {
    const auto [row, in_row] = items.locate(item);
    return {in_row, row * input_bytes, row * output_bytes};
  }
};

template <class Reduction, int kMost>
struct Parameters {
  GroupHandle group;
  unsigned items;
  unsigned phases;
  Rows rows;
  Reduction reduction;
  Pieces<kMost> input;     // By the steps to their owner.
  Pieces<1> kept;          // This rank's result in its output,
  Pieces<kMost> gathered;  // and the others', by owner.
};

template <class Reduction, int kMost>
constexpr int kThreads = packet_threads<WordFor<Reduction>, kMost>(/*batches=*/2);

template <class Reduction, int kMost>
__global__ void __launch_bounds__((kThreads<Reduction, kMost>), 1)
    reduce_sliced_ll(const __grid_constant__ Parameters<Reduction, kMost> parameter) {
  const auto& p = grid_constant(parameter);
  using Word = WordFor<Reduction>;
  using Mail = Mailbox<Word, kMost, /*kChecked=*/false>;
  const GroupSize<kMost> size{p.group.size};

  const auto fetch = [&](unsigned item, int first = 0) {
    const Rows::Place place = p.rows.locate(item);
    return load_items<Word, size.kBatch>(p.input, first, place.item, place.input_shift);
  };
  const auto push = [&](const Session& session, unsigned item, const auto& batch) {
    const Mail mail(session, item, 0, p.phases);
    size.for_each_batch(
        [&](int first) { mail.send_each(first, first == 0 ? batch : fetch(item, first)); });
  };
  const auto reduce = [&](const Session& session, unsigned item) {
    const Rows::Place place = p.rows.locate(item);
    const Payload<Word> mine = load_item<Word>(p.input, 0, place.item, place.input_shift);
    return Mail(session, item, 0, p.phases).receive(mine, [&](auto inputs) {
      const Payload<Word> result = p.reduction(size, inputs);
      if (p.phases == 2) Mail(session, item, 1, 2).send_all(result);
      store_item(p.kept, 0, place.item, result, place.output_shift);
    });
  };
  const auto gather = [&](const Session& session, unsigned item) {
    return Mail(session, item, 1, 2).receive({}, [&](auto results) {
      size.for_each_batch([&](int first) { store_items(p.gathered, first, item, results(first)); });
    });
  };
  run_packets(p.group, {p.items, p.items, p.phases == 2 ? p.items : 0}, fetch, push, reduce,
              gather);
}

template <class Reduction, int kMost>
Parameters<Reduction, kMost> parameters_for(const GroupHandle& group,
                                            const backend::Collective& call,
                                            const plan::Reduction& plan) {
  const std::size_t row_items = packet_items(plan.slices.longest, sizeof(WordFor<Reduction>));
  const bool is_destination = plan.destinations.contains(group.rank);
  const auto own_bytes = static_cast<unsigned>(plan.slices[group.rank].bytes);
  Parameters<Reduction, kMost> p{
      .group = {},
      .items = static_cast<unsigned>(row_items * plan.rows),
      .phases = plan.delivers() ? 2U : 1U,
      .rows = {ItemRows(row_items), static_cast<unsigned>(plan.slices.total), own_bytes},
      .reduction = arithmetic_of<Reduction>(plan),
      .input = Pieces<kMost>::at(call.input.data),
      .kept = Pieces<1>::at(call.output.data),
      .gathered = Pieces<kMost>::at(call.output.data)};

  for (int owner = 0; owner < group.size; ++owner) {
    const Range slice = plan.slices[owner];
    if (plan.sources.contains(group.rank)) p.input.set(steps_to(group, owner), slice);
    if (is_destination) owner == group.rank ? p.kept.set(0, slice) : p.gathered.set(owner, slice);
  }
  if (!plan.delivers()) p.kept.set(0, {0, own_bytes});
  return p;
}

template <class Reduction, int kMost>
struct Instance {
  static Protocol load(const gpu::Launcher& launcher) {
    return [=, kernel = launcher.load_dependent(&reduce_sliced_ll<Reduction, kMost>)](
               const backend::Collective& call, const plan::Reduction& plan) {
      const auto p = parameters_for<Reduction, kMost>(launcher.group, call, plan);
      launcher.launch(kernel, launcher.spread(p.items, kThreads<Reduction, kMost>), call, p);
    };
  }
};

}  // namespace
}  // namespace sliced_ll

Protocol load_sliced_ll(const gpu::Launcher& launcher) {
  return specialize<sliced_ll::Instance, Sizes::small>(launcher);
}

}  // namespace symmem::reduction
