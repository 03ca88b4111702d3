// Reduce-scatter of a small message, and with a second phase its two-shot. No fence.
//
//     phase 0  a thread pushes its item of each slice to the owner, and folds this rank's
//     phase 1  it pushes the result to every peer, and stores all owners' results
//
// A thread overwrites only what it has read itself, so it works in place. A rank that is not a
// source pushes zeros, and one that is not a destination stores nothing.

#include <symmem/device/low_latency.cuh>

#include "collectives/reduction/gpu/specialize.cuh"

namespace symmem::reduction {
namespace sliced_ll {
namespace {

using namespace device;

/// A reduce-scatter's matrix. Each row begins a new run of items.
struct Rows {
  unsigned items;  // Of one row; 0 if there is only one.
  unsigned input_bytes;
  unsigned output_bytes;

  struct Place {
    unsigned item;
    unsigned input_shift = 0;
    unsigned output_shift = 0;
  };

  [[nodiscard]] __device__ Place locate(unsigned item) const {
    if (items == 0) [[likely]] {
      return {item};
    }
    const unsigned row = item / items;
    return {item - row * items, row * input_bytes, row * output_bytes};
  }
};

template <class Reduction, int kMost>
struct Parameters {
  GroupHandle group;
  unsigned items;
  unsigned phases;
  Rows rows;
  Reduction reduction;
  Pieces<kMost> input;   // By the steps to their owner.
  Pieces<kMost> output;  // By owner; with one phase, just this rank's.
};

template <class Reduction, int kMost>
constexpr int kThreads = packet_threads<WordFor<Reduction>, kMost>(/*batches=*/2);

template <class Reduction, int kMost>
__global__ void __launch_bounds__(kThreads<Reduction, kMost>, 1)
    reduce_sliced_ll(const __grid_constant__ Parameters<Reduction, kMost> p) {
  using Word = WordFor<Reduction>;
  using Mail = Mailbox<Word, kMost>;
  const GroupSize<kMost> size{p.group.size};

  const auto fetch = [&](unsigned item, int first = 0) {
    const Rows::Place place = p.rows.locate(item);
    return load_items<Word, size.kBatch>(p.input, first, place.item, place.input_shift);
  };
  const auto push = [&](const Session& session, unsigned item, const typename Mail::Batch& batch) {
    const Mail mail(session, item, 0, p.phases);
    size.for_each_batch(
        [&](int first) { mail.send_each(first, first == 0 ? batch : fetch(item, first)); });
  };
  const auto reduce = [&](const Session& session, unsigned item) {
    const Rows::Place place = p.rows.locate(item);
    Payload<Word> data = load_item<Word>(p.input, 0, place.item, place.input_shift);
    const auto fold = [&](auto inputs) { data = p.reduction(size, inputs); };
    if (!Mail(session, item, 0, p.phases).receive(data, fold)) return false;
    if (p.phases == 1) {
      store_item(p.output, 0, place.item, data, place.output_shift);
      return true;
    }

    const Mail results(session, item, 1, 2);
    results.send_all(data);
    jitter(p.group);
    // A leader that started the item again would send to peers that may have finished and left.
    return results.template receive<Session::Awaited::replies>(data, [&](auto slices) {
      size.for_each_batch([&](int first) { store_items(p.output, first, item, slices(first)); });
    });
  };
  p.reduction.template warm_up<Payload<Word>>(size);
  run_packets(p.group, {p.items, p.items}, fetch, push, reduce);
}

template <class Reduction, int kMost>
Parameters<Reduction, kMost> parameters_for(const GroupHandle& group,
                                            const backend::Collective& call,
                                            const plan::Reduction& plan) {
  const std::size_t row_items = packet_items(plan.slices.longest, sizeof(WordFor<Reduction>));
  const bool is_destination = plan.destinations.contains(group.rank);
  const auto own_bytes = static_cast<unsigned>(plan.slices[group.rank].bytes);
  Parameters<Reduction, kMost> p{.group = {},
                                 .items = static_cast<unsigned>(row_items * plan.rows),
                                 .phases = plan.delivers() ? 2U : 1U,
                                 .rows = {plan.rows == 1 ? 0 : static_cast<unsigned>(row_items),
                                          static_cast<unsigned>(plan.slices.total), own_bytes},
                                 .reduction = arithmetic_of<Reduction>(plan),
                                 .input = Pieces<kMost>::at(call.input.data),
                                 .output = Pieces<kMost>::at(call.output.data)};

  for (int owner = 0; owner < group.size; ++owner) {
    const Range slice = plan.slices[owner];
    if (plan.sources.contains(group.rank)) p.input.set(steps_to(group, owner), slice);
    if (is_destination) p.output.set(owner, slice);
  }
  if (!plan.delivers()) p.output.set(0, {0, own_bytes});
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
  using device::AnyReduction;
  return specialize<sliced_ll::Instance, AnyReduction<1, 4>, AnyReduction<8, 8>>(launcher);
}

}  // namespace symmem::reduction
