#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "collectives/experts/plan.hpp"

namespace symmem::experts {

/// Each rank's experts, in order.
using Placement = std::vector<std::vector<int>>;

/// Rank `r` has experts `r * experts / ranks` onwards.
Placement even_placement(const Geometry& geometry);

/// The tables of a `Map`, back to back. Throws unless the placement suits the geometry.
std::vector<std::int32_t> map_tables(const Geometry& geometry,
                                     std::span<const std::vector<int>> placement);

/// Room for the tables of any placement.
std::size_t map_bytes(const Geometry& geometry);

inline Map map_at(const Geometry& geometry, const std::int32_t* tables) {
  return {tables, tables + geometry.experts + 1};
}

}  // namespace symmem::experts
