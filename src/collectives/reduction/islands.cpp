// All-reduce and reduce, which are sliced, and reduce-scatter, which is packed, across islands.
#include "collectives/reduction/form.hpp"
#include "runtime/islands/chunk.hpp"
#include "runtime/islands/engine.hpp"
#include "runtime/islands/packing.hpp"

namespace symmem::reduction {
namespace {

void all_reduce(const islands::Resources& resources, const backend::Collective& call,
                std::size_t bytes) {
  islands::for_each_chunk(
      resources, call, bytes, [&](const islands::Chunk& chunk, std::size_t offset) {
        chunk.all_gather(chunk.reduce(call.input.data + offset), call.output.data + offset);
      });
}

void reduce(const islands::Resources& resources, const backend::Collective& call, std::size_t bytes,
            int root) {
  const plan::IslandMap& map = resources.map;
  islands::for_each_chunk(
      resources, call, bytes, [&](const islands::Chunk& chunk, std::size_t offset) {
        std::byte* result = chunk.reduce(call.input.data + offset, map.island_of(root));
        if (map.island_of(root) != map.home()) return;
        chunk.gather(result, map.rank() == root ? call.output.data + offset : nullptr, root);
      });
}

/// Fills the cells from the input. What must be widened is first gathered in
/// `Scratch::partials`.
void pack_input(const islands::Resources& resources, const backend::Collective& call,
                const plan::Partition& shares, const islands::Packing& packing) {
  const std::size_t factor = islands::growth(call);
  std::byte* image = factor == 1 ? resources.scratch.pack : resources.scratch.partials;
  for (int rank = 0; rank < resources.map.size(); ++rank) {
    const islands::Packing::Cell& cell = packing.cells[rank];
    if (cell.bytes == 0) continue;
    const auto [offset, width] = shares[rank];
    std::byte* to = image + static_cast<std::size_t>(cell.data - resources.scratch.pack) / factor;
    resources.local.copy_rows({to, call.input.data + offset, width, shares.total, cell.part},
                              call.stream);
  }
  if (factor != 1) {
    resources.widen(call, resources.scratch.pack, image,
                    packing.all.count * size_of(call.signature.type));
  }
}

void reduce_scatter(const islands::Resources& resources, const backend::Collective& call,
                    const plan::Partition& shares, std::size_t rows) {
  const plan::IslandMap& map = resources.map;
  islands::for_each_round(resources, call, shares, rows, [&](const islands::Packing& packing) {
    pack_input(resources, call, shares, packing);
    resources.island.reduce_scatter(
        packing.all, packing.mine,
        islands::on_island(call, ReduceScatterOptions{.op = resources.partial_op(call),
                                                      .counts = packing.counts}));

    islands::Batch batch;
    for (const int client : packing.clients) {
      batch.send(packing.cells[client].data, packing.cells[client].bytes, client);
    }
    const auto [part, cell, bytes] = packing.cells[map.rank()];
    const std::size_t stride = round_up(bytes, islands::kLineBytes);
    for (std::byte* inbox = resources.scratch.partials; const int island : map.remote_islands()) {
      batch.receive(inbox, bytes, map.proxy(island, map.rank()));
      inbox += stride;
    }
    resources.link.exchange(call, batch);
    resources.fold(call, cell, resources.scratch.partials, stride, bytes);
    std::byte* to = call.output.data + part.offset;
    islands::growth(call) == 1 ? resources.copy(call, to, cell, part.bytes)
                               : resources.narrow(call, to, cell, part.bytes);
  });
}

class IslandsForm final : public Form {
 public:
  explicit IslandsForm(islands::Engine& engine) : engine_(engine) {}

  void run(const backend::Collective& call, const plan::Reduction& plan) override {
    const islands::Resources& resources = engine_.resources();
    engine_.run_collective(call, [&] {
      if (call.signature.operation == plan::Operation::all_reduce) {
        all_reduce(resources, call, plan.slices.total);
      } else if (call.signature.operation == plan::Operation::reduce) {
        reduce(resources, call, plan.slices.total, islands::root_of(call));
      } else {
        reduce_scatter(resources, call, plan.slices, plan.rows);
      }
    });
  }

 private:
  islands::Engine& engine_;
};

}  // namespace

const backend::Recipe<islands::Engine> kIslandsRecipe =
    backend::Recipe<islands::Engine>::of<IslandsForm>();

}  // namespace symmem::reduction
