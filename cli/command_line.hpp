// The subcommands and their options.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "bench/request.hpp"
#include "check/check.hpp"
#include "doctor/links.hpp"
#include "moe/moe.hpp"
#include "report/report.hpp"
#include "run/job.hpp"
#include "top/top.hpp"
#include "tune/tune.hpp"

namespace symmem::cli {

/// The parser has printed the help, the version or an error, and nothing is left to do.
struct Exit {
  int status;
};

struct DoctorRequest {
  LinkRequest links;
  bool no_links = false;
  bool json = false;
};

struct PathsRequest {
  std::optional<std::string> part;
};

/// `symmem bench` has a `Request` for each case.
using Invocation =
    std::variant<Exit, Job, std::vector<Request>, MoeRequest, TuneRequest, TopRequest,
                 DoctorRequest, ReportRequest, CheckRequest, PathsRequest>;

/// `words` begin with the program's name. Throws `invalid_argument` if they contradict each other.
Invocation parse_command_line(const std::vector<std::string>& words);

}  // namespace symmem::cli
