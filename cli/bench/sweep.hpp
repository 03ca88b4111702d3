#pragma once

#include <span>
#include <string>
#include <vector>

#include "bench/request.hpp"

namespace symmem::cli {

/// Runs the sweeps as a rank if a launcher started this process; else starts ranks that run
/// `command`, the command line of this process. Returns the exit code. The requests differ only in
/// what a `--case` may set.
int bench(std::span<const Request> requests, std::vector<std::string> command);

}  // namespace symmem::cli
