#include "plan/island_map.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace symmem::plan {

IslandMap::IslandMap(int rank, int size, int limit, const std::function<bool(int, int)>& shares)
    : rank_(rank), positions_(size), smallest_(size) {
  for (int newcomer = 0; newcomer < size; ++newcomer) {
    const auto island = std::ranges::find_if(members_, [&](const std::vector<int>& members) {
      return std::ssize(members) < limit &&
             std::ranges::all_of(members, [&](int member) { return shares(member, newcomer); });
    });
    (island != members_.end() ? *island : members_.emplace_back()).push_back(newcomer);
  }

  int turn = 0;
  for (int island = 0; island < islands(); ++island) {
    int place = 0;
    for (const int member : members(island)) positions_[member] = {island, place++, turn++};
    smallest_ = std::min(smallest_, size_of(island));
    largest_ = std::max(largest_, size_of(island));
  }
  for (int island = 0; island < islands(); ++island) {
    if (island != home()) remote_islands_.push_back(island);
  }
}

int IslandMap::proxy(int island, int rank) const {
  return island_of(rank) == island ? rank
                                   : members(island)[positions_[rank].turn % size_of(island)];
}

int IslandMap::place_of_neighbour(int rank) const {
  if (island_of(rank) == home()) return place_of(rank);
  fail(ErrorCode::unsupported, "rank ", rank, " is on another island, so rank ", rank_,
       " shares no memory with it; Group::island lists the ranks that do");
}

}  // namespace symmem::plan
