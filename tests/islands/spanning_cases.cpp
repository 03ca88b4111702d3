#include "islands/spanning_cases.hpp"

#include <algorithm>

namespace symmem::test {

Islands islands_of(const std::vector<int>& labels) {
  Islands islands;
  for (int rank = 0; rank < std::ssize(labels); ++rank) {
    const auto island = std::ranges::find(islands, labels[rank],
                                          [&](const auto& ranks) { return labels[ranks.front()]; });
    (island != islands.end() ? *island : islands.emplace_back()).push_back(rank);
  }
  return islands;
}

bool has_wide_partials(const Case& call) {
  const bool narrow = call.type == DataType::float16 || call.type == DataType::float8_e4m3 ||
                      call.type == DataType::float8_e5m2;
  if (call.kind == Kind::all_reduce_rms_norm) return narrow;
  const bool accumulates =
      call.op == ReduceOp::sum || call.op == ReduceOp::avg || call.op == ReduceOp::prod;
  return narrow && std::ranges::count(kReductions, call.kind) != 0 && accumulates;
}

std::vector<Case> spanning_cases(Random& random, const Group& group, std::size_t count,
                                 std::size_t most_bytes) {
  std::vector<Case> cases;
  while (cases.size() < count) {
    const Kind kind = random.pick(kKinds);
    if (!is_collective(kind) && kind != Kind::send && kind != Kind::send_recv) continue;
    const Case call = random_case(kind, random, group, most_bytes);
    if (call.algorithm != Algorithm::copy_engine && !has_wide_partials(call)) cases.push_back(call);
  }
  return cases;
}

}  // namespace symmem::test
