// What the workloads share: dividing elements among ranks, and placing operands.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

#include <symmem/text.hpp>

#include "bench/testbed.hpp"
#include "bench/workloads.hpp"

namespace symmem::cli {

inline AnySpan part_of(AnySpan whole, std::size_t first, std::size_t count) {
  return {static_cast<std::byte*>(whole.data) + first * size_of(whole.type), count, whole.type};
}

/// Consecutive shares, one for each rank.
struct Division {
  std::vector<std::size_t> counts;

  /// Of at most `count` elements. Uneven shares are in the ratio 1 : 2 : 3 and so on.
  static Division of(Shares kind, std::size_t count, std::size_t ranks) {
    Division division{std::vector(ranks, count / ranks)};
    if (kind == Shares::uneven) {
      for (std::size_t left = ranks; left > 0; --left) {
        division.counts[left - 1] = 2 * count / (left + 1);
        count -= division.counts[left - 1];
      }
    }
    return division;
  }

  [[nodiscard]] std::size_t first(std::ptrdiff_t rank) const {
    return std::accumulate(counts.begin(), counts.begin() + rank, std::size_t{0});
  }
  [[nodiscard]] std::size_t total() const { return first(std::ssize(counts)); }
  [[nodiscard]] AnySpan share(AnySpan whole, int rank) const {
    return part_of(whole, first(rank), counts[rank]);
  }
};

/// A region of the type and kind of memory that the request names.
inline AnySpan operand(Testbed& testbed, Region region, std::size_t count) {
  return testbed.memory(region, count, testbed.request().type, testbed.request().symmetric);
}

/// `in_place` if the request is for that, else a region of its length.
inline AnySpan operand(Testbed& testbed, Region region, AnySpan in_place) {
  return testbed.request().in_place ? in_place : operand(testbed, region, in_place.count);
}

/// Whether `SYMMEM_SAME_BITS` is off.
inline bool may_choose_multicast() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread sets it.
  const char* same_bits = std::getenv("SYMMEM_SAME_BITS");
  return same_bits != nullptr && *same_bits != '\0' && !parse_switch(same_bits);
}

inline Inputs inputs_for(Testbed& testbed) {
  const Request& request = testbed.request();
  return {.type = request.type,
          .op = request.op,
          .ranks = testbed.group().size(),
          .seed = request.seed,
          .any_order = may_choose_multicast() ||
                       std::ranges::count(request.algorithms, Algorithm::multicast) != 0 ||
                       std::ranges::count(request.kernels, "multicast") != 0,
          .shape = {.period = request.period}};
}

}  // namespace symmem::cli
