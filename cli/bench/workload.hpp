#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

#include <symmem/options.hpp>
#include <symmem/span.hpp>

#include "bench/pattern.hpp"

namespace symmem::cli {

/// Device memory, and what it holds before a call or must hold after it.
struct Piece {
  AnySpan memory;
  SharedPattern pattern;
  std::size_t first = 0;  ///< The pattern's index of the first element, in round 0.
};

/// What a call is told to run. An empty kernel leaves the choice to the library.
struct Selection {
  Algorithm algorithm = Algorithm::automatic;
  std::string_view kernel = {};
};

/// One operation at one size, as one rank sees it.
struct Workload {
  std::size_t count = 0;  ///< Elements in the larger operand.
  std::vector<Piece> inputs = {};
  std::vector<Piece> outputs = {};
  /// The outputs may miss the reference a little, but must have the same bits on all ranks.
  bool approximate = false;
  /// Makes the call, and returns the algorithm that ran; `automatic` if the operation has none.
  std::function<Algorithm(Selection, StreamView)> call = {};
};

}  // namespace symmem::cli
