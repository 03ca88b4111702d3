#include "collectives/experts/expert_map.hpp"

#include <numeric>
#include <utility>

#include "base/fail.hpp"

namespace symmem::experts {

Placement even_placement(const Geometry& geometry) {
  Placement placement(geometry.ranks);
  const auto first = [&](int rank) { return rank * geometry.experts / geometry.ranks; };
  for (int rank = 0; rank < geometry.ranks; ++rank) {
    placement[rank].resize(first(rank + 1) - first(rank));
    std::iota(placement[rank].begin(), placement[rank].end(), first(rank));
  }
  return placement;
}

std::vector<std::int32_t> map_tables(const Geometry& geometry,
                                     std::span<const std::vector<int>> placement) {
  require(std::cmp_equal(placement.size(), geometry.ranks), "the placement is for ",
          placement.size(), " ranks, but the group has ", geometry.ranks);
  std::vector<std::vector<std::int32_t>> replicas(geometry.experts);
  for (int rank = 0; rank < geometry.ranks; ++rank) {
    require(std::cmp_less_equal(placement[rank].size(), geometry.local_experts), "rank ", rank,
            " is given ", placement[rank].size(), " experts, but the router's local_experts is ",
            geometry.local_experts);
    for (int slot = rank * geometry.local_experts; const int expert : placement[rank]) {
      require(expert >= 0 && expert < geometry.experts, "rank ", rank, " is given ", expert,
              ", an unknown expert: the router has ", geometry.experts);
      replicas[expert].push_back(slot++);
    }
  }

  std::vector<std::int32_t> tables{0};
  for (int expert = 0; expert < geometry.experts; ++expert) {
    require(!replicas[expert].empty(), "expert ", expert, " is on no rank");
    tables.push_back(tables.back() + static_cast<std::int32_t>(replicas[expert].size()));
  }
  for (const auto& slots : replicas) tables.insert(tables.end(), slots.begin(), slots.end());
  return tables;
}

std::size_t map_bytes(const Geometry& geometry) {
  const int words = geometry.experts + 1 + geometry.ranks * geometry.local_experts;
  return static_cast<std::size_t>(words) * sizeof(std::int32_t);
}

}  // namespace symmem::experts
