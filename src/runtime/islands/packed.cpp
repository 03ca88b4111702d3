// Reduce-scatter and all-gather. On each island one rank, its proxy, stands for each rank of the
// group, and only a rank and its proxies talk across the network. Round by round, a cell of every
// share is packed in the order of the proxies, so that one collective of the island serves them
// all.
#include <vector>

#include "runtime/islands/collectives.hpp"

namespace symmem::islands {
namespace {

using backend::Collective;

/// Where one round's cells lie in `Context::pack`.
struct Packing {
  struct Cell {
    Range part;  // Of the rank's share.
    std::byte* data;
    std::size_t bytes;  // More than the part's, if it is widened.
  };

  std::vector<Cell> cells;          // By rank.
  std::vector<std::size_t> counts;  // By place: the elements of its clients' cells, with padding.
  std::vector<int> clients;         // The ranks abroad that this one stands for.
  AnySpan all;
  AnySpan mine;
};

/// Calls `visit(packing)` for each round. A rank's share is its part of each of `rows`.
template <class Visit>
void for_each_round(const Context& context, const Collective& call, const plan::Partition& shares,
                    std::size_t rows, const Visit& visit) {
  const plan::IslandMap& map = context.map;
  const std::size_t step = round_down(kPackBytes / map.size(), kLineBytes) / growth(call);
  for (std::size_t done = 0; done < shares.longest * rows; done += step) {
    Packing packing{std::vector<Packing::Cell>(map.size()), {}, {}, {}, {}};
    std::byte* next = context.pack;
    for (const int proxy : map.members(map.home())) {
      std::byte* first = next;
      for (int rank = 0; rank < map.size(); ++rank) {
        if (map.proxy(map.home(), rank) != proxy) continue;
        const Range part = Range{0, shares[rank].bytes * rows}.part(done, step);
        packing.cells[rank] = {part, next, part.bytes * growth(call)};
        next += round_up(packing.cells[rank].bytes, kLineBytes);
        if (proxy == map.rank() && rank != proxy) packing.clients.push_back(rank);
      }
      const AnySpan cells = partials(call, first, next - first);
      packing.counts.push_back(cells.count);
      if (proxy == map.rank()) packing.mine = cells;
    }
    packing.all = partials(call, context.pack, next - context.pack);
    visit(packing);
  }
}

/// Fills the cells from the input. What must be widened is gathered in the inbox first.
void pack_input(const Context& context, const Collective& call, const plan::Partition& shares,
                const Packing& packing) {
  const std::size_t factor = growth(call);
  std::byte* image = factor == 1 ? context.pack : context.inbox;
  for (int rank = 0; rank < context.map.size(); ++rank) {
    const Packing::Cell& cell = packing.cells[rank];
    if (cell.bytes == 0) continue;
    const auto [offset, width] = shares[rank];
    std::byte* to = image + static_cast<std::size_t>(cell.data - context.pack) / factor;
    context.local.copy_rows({to, call.input.data + offset, width, shares.total, cell.part},
                            call.stream);
  }
  if (factor != 1) {
    context.widen(call, context.pack, image, packing.all.count * size_of(call.signature.type));
  }
}

}  // namespace

void reduce_scatter(const Context& context, const Collective& call, const plan::Partition& shares,
                    std::size_t rows) {
  const plan::IslandMap& map = context.map;
  for_each_round(context, call, shares, rows, [&](const Packing& packing) {
    pack_input(context, call, shares, packing);
    context.island.reduce_scatter(
        packing.all, packing.mine,
        on_island(call,
                  ReduceScatterOptions{.op = context.partial_op(call), .counts = packing.counts}));

    Batch batch;
    for (const int client : packing.clients) {
      batch.send(packing.cells[client].data, packing.cells[client].bytes, client);
    }
    const auto [part, cell, bytes] = packing.cells[map.rank()];
    const std::size_t stride = round_up(bytes, kLineBytes);
    for (std::byte* inbox = context.inbox; const int island : map.remote_islands()) {
      batch.receive(inbox, bytes, map.proxy(island, map.rank()));
      inbox += stride;
    }
    context.link.exchange(call, batch);
    context.fold(call, cell, context.inbox, stride, bytes);
    std::byte* to = call.output.data + part.offset;
    growth(call) == 1 ? context.copy(call, to, cell, part.bytes)
                      : context.narrow(call, to, cell, part.bytes);
  });
}

void all_gather(const Context& context, const Collective& call, const plan::Partition& shares) {
  const plan::IslandMap& map = context.map;
  for_each_round(context, call, shares, 1, [&](const Packing& packing) {
    const Packing::Cell& own = packing.cells[map.rank()];
    context.copy(call, own.data, call.input.data + own.part.offset, own.bytes);

    Batch batch;
    for (const int island : map.remote_islands()) {
      batch.send(own.data, own.bytes, map.proxy(island, map.rank()));
    }
    for (const int client : packing.clients) {
      batch.receive(packing.cells[client].data, packing.cells[client].bytes, client);
    }
    context.link.exchange(call, batch);

    context.island.all_gather(packing.mine, packing.all,
                              on_island(call, AllGatherOptions{.counts = packing.counts}));
    for (int rank = 0; rank < map.size(); ++rank) {
      const auto [part, cell, bytes] = packing.cells[rank];
      context.copy(call, call.output.data + shares[rank].offset + part.offset, cell, bytes);
    }
  });
}

}  // namespace symmem::islands
