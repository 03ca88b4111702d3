// Runs the subcommand that the command line names.
#include <cstdio>
#include <variant>

#include <symmem/symmem.hpp>

#include "bench/sweep.hpp"
#include "command_line.hpp"
#include "console.hpp"
#include "json.hpp"
#include "paths.hpp"
#include "run/process.hpp"

namespace symmem::cli {
namespace {

/// Each returns the exit status. Those that start ranks give them the same `words`.
struct Subcommands {
  std::vector<std::string> words;

  int operator()(Exit exit) const { return exit.status; }
  int operator()(const std::vector<Request>& cases) const { return bench(cases, words); }
  int operator()(const MoeRequest& request) const { return bench_moe(request, words); }
  int operator()(const TuneRequest& request) const { return tune(request, words); }
  int operator()(const TopRequest& request) const { return top(request); }
  int operator()(const ReportRequest& request) const { return write_report(request); }
  int operator()(const CheckRequest& request) const { return run_checks(request, words); }

  int operator()(Job job) const {
    if (job.mps != MpsMode::off) {
      job.gpus = count_in_child([] { return Device::count(DeviceKind::cuda); }).value_or(0);
    }
    return launch(job);
  }

  int operator()(const DoctorRequest& request) const {
    const Findings findings =
        examine(request.no_links ? std::nullopt : std::optional(request.links));
    std::fputs((request.json ? to_json(findings) : format_findings(findings)).c_str(), stdout);
    return 0;
  }

  int operator()(const PathsRequest& request) const {
    std::fputs((request.part ? format_path(*request.part) : format_paths()).c_str(), stdout);
    return 0;
  }
};

}  // namespace
}  // namespace symmem::cli

int main(int argc, char** argv) {
  using namespace symmem;
  try {
    const std::vector<std::string> words(argv, argv + argc);
    return std::visit(cli::Subcommands{words}, cli::parse_command_line(words));
  } catch (const Error& error) {
    cli::say("{}", error.what());
    return error.code() == ErrorCode::invalid_argument ? cli::kUsageError : cli::kFailure;
  } catch (const std::exception& error) {
    cli::say("{}", error.what());
    return cli::kFailure;
  }
}
