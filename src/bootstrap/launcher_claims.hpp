// A claim is the rank and size that one launcher's variables give this process. There may be
// several, because launchers nest.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "bootstrap/launcher_table.hpp"
#include "os/ancestry.hpp"

namespace symmem::bootstrap {

struct Claim {
  const Launcher* launcher = nullptr;
  int rank = 0;
  std::optional<int> size;  // Nothing if its launcher gives none.
  /// How many generations, from this process up, were started with these variables. A launcher
  /// itself was not, so the inner of two launchers has the smaller depth.
  std::size_t depth = 0;

  [[nodiscard]] bool agrees_with(const Claim& other) const {
    return rank == other.rank && (!size || !other.size || size == other.size);
  }
};

/// The claim's variables, such as `RANK=1 WORLD_SIZE=2`.
std::string to_string(const Claim& claim);

/// Innermost first. A malformed variable throws `invalid_argument`.
std::vector<Claim> read_claims(os::Ancestry& ancestry);

/// A variable's value. Nothing if it is unset, or `name` is null.
std::optional<int> integer_variable(const char* name, int lowest,
                                    int highest = std::numeric_limits<int>::max());

}  // namespace symmem::bootstrap
