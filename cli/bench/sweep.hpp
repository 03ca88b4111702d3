#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "bench/report.hpp"
#include "bench/request.hpp"
#include "bench/testbed.hpp"

namespace symmem::cli {

/// Runs `as_rank` if a launcher started this process; else starts ranks that run `command`, the
/// command line of this process. Returns the exit code.
int run_as_ranks(const Request& request, std::vector<std::string> command,
                 const std::function<int()>& as_rank);

/// Collective. A report of the testbed's request, with no rows yet.
Report start_report(Testbed& testbed, bool bound);

/// Runs the sweeps in that way. The requests differ only in what a `--case` may set.
int bench(std::span<const Request> requests, std::vector<std::string> command);

}  // namespace symmem::cli
