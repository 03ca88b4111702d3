#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "bench/testbed.hpp"
#include "bench/workload.hpp"

namespace symmem::cli {

struct Measurement {
  Algorithm algorithm = Algorithm::automatic;  ///< The one that ran.
  std::string_view kernel = {};                ///< `Group::last_kernel` after the call.
  std::vector<double> seconds = {};            ///< A call's time in each sample, in rising order.
  int calls = 1;                               ///< In one sample.
  std::size_t wrong = 0;                       ///< Elements, over all ranks and checked calls.
};

/// Collective. Checks and times a workload; each sample is that of the slowest rank.
Measurement measure(Testbed& testbed, const Workload& workload, Selection selection);

/// Collective. Only checks it, and returns the wrong elements. On a GPU the call also runs from a
/// graph, and a large one on ordinary memory from a graph of a capture scope.
std::size_t verify(Testbed& testbed, const Workload& workload, Selection selection);

}  // namespace symmem::cli
