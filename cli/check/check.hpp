// `symmem check`: the ranks of a report's conformance checks. It is not meant to be run by hand.
//
// Rank 0 prints a line of JSON that lists the checks, and then a line for each as it ends. So when
// the job dies, `symmem report` knows which was running, and starts another job from the next.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "bench/request.hpp"

namespace symmem::cli {

struct CheckRequest {
  Request job;                    ///< Of this it takes the job's options.
  std::vector<std::string> only;  ///< Normalised names of operations and kernels. Empty means all.
  std::size_t skip = 0;           ///< The checks that earlier jobs have settled.
};

/// One kernel of one operation, over many cases.
struct CheckResult {
  std::string_view operation;
  std::string_view kernel;   ///< For `moe`, the layout.
  std::string skipped = {};  ///< Why, if it is.
  std::size_t cases = 0;
  std::size_t wrong = 0;                      ///< Elements.
  std::vector<std::string> wrong_cases = {};  ///< The first few, as words for `symmem bench`.
};

/// Returns the exit code, which is not 0 if a result was wrong.
int run_checks(const CheckRequest& request, std::vector<std::string> command);

}  // namespace symmem::cli
