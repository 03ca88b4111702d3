// The collectives that only copy, across islands. Broadcast is sliced and all-gather is packed. In
// the others no byte goes to two ranks, so an island has no traffic to save: they pass to the
// network.
#include "collectives/exchange/form.hpp"
#include "runtime/islands/chunk.hpp"
#include "runtime/islands/engine.hpp"
#include "runtime/islands/packing.hpp"

namespace symmem::exchange {
namespace {

// The slices spread from the root's island in a binomial tree.
void broadcast(const islands::Resources& resources, const backend::Collective& call,
               std::size_t bytes, int root) {
  const plan::IslandMap& map = resources.map;
  const int count = map.islands();
  const int distance = (map.home() - map.island_of(root) + count) % count;
  if (distance == 0) {
    resources.island.broadcast(islands::elements(call, call.output.data, bytes), map.place_of(root),
                               islands::on_island<CopyOptions>(call));
  }
  islands::for_each_chunk(
      resources, call, bytes, [&](const islands::Chunk& chunk, std::size_t offset) {
        std::byte* data = call.output.data + offset;
        for (int reached = 1; reached < count; reached *= 2) {
          islands::Batch batch;
          if (distance < reached && distance + reached < count) {
            chunk.for_each_holder(
                (map.home() + reached) % count, chunk.mine(),
                [&](int peer, Range piece) { batch.send(data + piece.offset, piece.bytes, peer); });
          } else if (distance >= reached && distance < 2 * reached) {
            chunk.for_each_holder((map.home() - reached + count) % count, chunk.mine(),
                                  [&](int peer, Range piece) {
                                    batch.receive(data + piece.offset, piece.bytes, peer);
                                  });
          }
          resources.link.exchange(call, batch);
        }
        if (distance != 0) chunk.all_gather(data + chunk.mine().offset, data);
      });
}

void all_gather(const islands::Resources& resources, const backend::Collective& call,
                const plan::Partition& shares) {
  const plan::IslandMap& map = resources.map;
  islands::for_each_round(resources, call, shares, 1, [&](const islands::Packing& packing) {
    const islands::Packing::Cell& own = packing.cells[map.rank()];
    resources.copy(call, own.data, call.input.data + own.part.offset, own.bytes);

    islands::Batch batch;
    for (const int island : map.remote_islands()) {
      batch.send(own.data, own.bytes, map.proxy(island, map.rank()));
    }
    for (const int client : packing.clients) {
      batch.receive(packing.cells[client].data, packing.cells[client].bytes, client);
    }
    resources.link.exchange(call, batch);

    resources.island.all_gather(
        packing.mine, packing.all,
        islands::on_island(call, AllGatherOptions{.counts = packing.counts}));
    for (int rank = 0; rank < map.size(); ++rank) {
      const auto [part, cell, bytes] = packing.cells[rank];
      resources.copy(call, call.output.data + shares[rank].offset + part.offset, cell, bytes);
    }
  });
}

void gather_or_scatter(const islands::Resources& resources, const backend::Collective& call,
                       const plan::Exchange& plan) {
  const int rank = resources.map.rank();
  islands::swap_pieces(
      resources, call, [&](int peer) { return plan.source(rank, peer); },
      [&](int peer) { return plan.destination(peer, rank); });
}

// Ranks that work in place send from a copy, so all go in rounds that fit the scratch.
void all_to_all(const islands::Resources& resources, const backend::Collective& call,
                const plan::Partition& shares) {
  const std::size_t step =
      round_down(islands::kPackBytes / resources.map.size(), islands::kLineBytes);
  const bool in_place = call.input.data == call.output.data;
  backend::Collective round = call;
  if (in_place) round.input.data = resources.scratch.pack;

  for (std::size_t done = 0; done < shares.longest; done += step) {
    const auto piece = [&](int peer) { return shares[peer].part(done, step); };
    const auto source = [&](int peer) {
      return in_place ? Range{peer * step, piece(peer).bytes} : piece(peer);
    };
    for (int peer = 0; peer < resources.map.size(); ++peer) {
      resources.copy(call, round.input.data + source(peer).offset,
                     call.input.data + piece(peer).offset, piece(peer).bytes);
    }
    islands::swap_pieces(resources, round, source, piece);
  }
}

class IslandsForm final : public Form {
 public:
  explicit IslandsForm(islands::Engine& engine) : engine_(engine) {}

  void run(const backend::Collective& call, const plan::Exchange& plan) override {
    const islands::Resources& resources = engine_.resources();
    engine_.run_collective(call, [&] {
      switch (call.signature.operation) {
        case plan::Operation::all_gather: all_gather(resources, call, plan.places); break;
        case plan::Operation::all_to_all: all_to_all(resources, call, plan.places); break;
        case plan::Operation::broadcast:
          broadcast(resources, call, plan.places.total, islands::root_of(call));
          break;
        default: gather_or_scatter(resources, call, plan); break;
      }
    });
  }

 private:
  islands::Engine& engine_;
};

}  // namespace

const backend::Recipe<islands::Engine> kIslandsRecipe =
    backend::Recipe<islands::Engine>::of<IslandsForm>();

}  // namespace symmem::exchange
