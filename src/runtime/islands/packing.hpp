// The packed kernels, for reduce-scatter and all-gather. On each island one rank, its proxy, stands
// for each rank of the group, and only a rank and its proxies talk across the network. Round by
// round, a cell of every share is packed in the order of the proxies, so that one collective of the
// island serves them all.
#pragma once

#include <cstddef>
#include <vector>

#include "plan/partition.hpp"
#include "runtime/islands/resources.hpp"

namespace symmem::islands {

/// Where one round's cells lie in `Scratch::pack`.
struct Packing {
  struct Cell {
    Range part;  // Of the rank's share.
    std::byte* data;
    std::size_t bytes;  // More than the part's, if it is widened.
  };

  std::vector<Cell> cells;          // By rank.
  std::vector<std::size_t> counts;  // By place: the elements of its clients' cells, with padding.
  std::vector<int> clients;         // The ranks of other islands that this one stands for.
  AnySpan all;
  AnySpan mine;
};

/// Calls `visit(packing)` for each round. A rank's share is its part of each of `rows`.
template <class Visit>
void for_each_round(const Resources& resources, const backend::Collective& call,
                    const plan::Partition& shares, std::size_t rows, const Visit& visit) {
  const plan::IslandMap& map = resources.map;
  const std::size_t cell =
      smaller(kPackBytes / map.size(), kTailBytes / map.remote_islands().size());
  const std::size_t step = round_down(cell, kLineBytes) / growth(call);
  for (std::size_t done = 0; done < shares.longest * rows; done += step) {
    Packing packing{std::vector<Packing::Cell>(map.size()), {}, {}, {}, {}};
    std::byte* next = resources.scratch.pack;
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
    packing.all = partials(call, resources.scratch.pack, next - resources.scratch.pack);
    visit(packing);
  }
}

}  // namespace symmem::islands
