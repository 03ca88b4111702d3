// CLI11 is slow to compile, so no other file includes it, and it deals in text alone: the library's
// parsers make the values.
#include "command_line.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include <symmem/symmem.hpp>
#include <symmem/text.hpp>

#include "bench/operations.hpp"
#include "console.hpp"
#include "paths.hpp"

namespace symmem::cli {
namespace {

using Text = const std::string&;

/// The value of the choice that `text` names.
template <class Value>
Value choose(Text text, std::initializer_list<std::pair<std::string_view, Value>> choices) {
  const auto* found = std::ranges::find(choices, normalized(text), [](auto& c) { return c.first; });
  require(found != choices.end(), "{} is not one of {}", in_quotes(text),
          fmt::join(std::views::keys(choices), ", "));
  return found->second;
}

CLI::Option* option(CLI::App& command, Text names, Text placeholder, Text help,
                    const std::function<void(Text)>& take) {
  const auto parse = [=](Text text) {
    try {
      take(text);
    } catch (const Error& error) {
      throw CLI::ValidationError(names.substr(names.rfind(',') + 1), error.what());
    }
  };
  return command.add_option_function<std::string>(names, parse, help)->type_name(placeholder);
}

int parse_int(Text text, int lowest, int highest) {
  return static_cast<int>(parse_integer(text, lowest, highest));
}

Timeout parse_deadline(Text text) {
  const Timeout deadline = parse_duration(text);
  require(deadline > Timeout::zero(), "{} is not a positive duration", in_quotes(text));
  return deadline;
}

void add_mps_option(CLI::App& command, MpsMode& mode) {
  option(command, "--mps", "auto|on|off", "Use MPS; auto does when ranks must share a GPU",
         [&](Text text) {
           mode = choose<MpsMode>(
               text, {{"auto", MpsMode::automatic}, {"on", MpsMode::on}, {"off", MpsMode::off}});
         });
}

CLI::App& add_run(CLI::App& app, Job& job) {
  CLI::App& run = *app.add_subcommand("run", "Start ranks: symmem run -n N -- PROGRAM [ARGUMENTS]");
  option(run, "-n,--ranks", "N", "How many ranks", [&](Text text) {
    job.ranks = parse_int(text, 1, kMaxHostRanks);
  })->required();
  run.add_flag_callback(
      "--keep-going", [&] { job.keep_going = true; }, "Let the others run on when a rank fails");
  run.add_flag_callback(
      "--drop-in", [&] { job.drop_in = true; }, "Run PyTorch's gloo and NCCL groups on symmem");
  add_mps_option(run, job.mps);
  option(run, "--grace", "TIME", "From asking ranks to end until killing them (10s)",
         [&](Text text) { job.grace = parse_duration(text); });
  run.allow_extras();
  return run;
}

// The options of both `bench` and `tune`.

void add_operand_options(CLI::App& command, Request& request) {
  option(command, "--memory", "KIND", "symmetric or ordinary (symmetric)", [&](Text text) {
    request.symmetric = choose<bool>(text, {{"symmetric", true}, {"ordinary", false}});
  });
  command.add_flag("--in-place", request.in_place, "Let the output overwrite the input");
  option(command, "--hidden", "N", "Elements in a row of the fused norm (8192)",
         [&](Text text) { request.hidden = parse_int(text, 1, kMaxNormRowBytes / 2); });
}

void add_job_options(CLI::App& command, Request& request) {
  option(command, "--device", "DEVICE", "cpu, cuda or cuda:N (cuda if there is a GPU)",
         [&](Text text) { request.device = text; });
  add_mps_option(command, request.mps);
  option(command, "--max-blocks", "N", "GPU thread blocks a rank (24)",
         [&](Text text) { request.group.max_blocks = parse_int(text, 1, 1 << 20); });
  option(command, "--timeout", "TIME", "The deadline of each wait (10min)",
         [&](Text text) { request.group.timeout = parse_duration(text); });
  command.add_flag_callback(
      "--no-bind", [&] { request.bind = false; }, "Do not bind host ranks to processors");
  option(command, "--seed", "N", "Of the random data (1)", [&](Text text) {
    request.seed = parse_integer(text, 0, std::numeric_limits<std::int64_t>::max());
  });
  option(command, "--json", "FILE", "Also write the results as JSON; - is standard output",
         [&](Text text) { request.json = text; });
}

void add_workload_options(CLI::App& bench, Request& request) {
  option(bench, "--sizes", "SIZES",
         "Bytes in the larger operand: 4K,1M or 1K:64M[:FACTOR] (1K:64M)",
         [&](Text text) { request.sizes = parse_sizes(text); });
  option(bench, "--dtype", "TYPE", "fp64, fp32, fp16, bf16, float8_e4m3, int8, uint64, ... (fp32)",
         [&](Text text) { request.type = parse_data_type(text); });
  option(bench, "--op", "OP", "sum, avg, prod, min, max, bit-and, bit-or or bit-xor (sum)",
         [&](Text text) { request.op = parse_reduce_op(text); });
  option(bench, "--algorithm", "A[,B]", "automatic, one-shot, two-shot, multicast, copy-engine",
         [&](Text text) {
           request.algorithms.clear();
           for (const auto name : split(text, ',')) {
             request.algorithms.push_back(parse_algorithm(name));
           }
         });
  option(bench, "--kernel", "K[,L]", "Kernels by name, automatic, or all", [&](Text text) {
    request.kernels.clear();
    for (const auto name : split(text, ',')) request.kernels.push_back(normalized(name));
    if (request.kernels == std::vector<std::string>{"automatic"}) request.kernels.clear();
  });
  option(bench, "--offset", "N|IN,OUT", "Elements by which the operands miss alignment (0)",
         [&](Text text) {
           const auto offsets = split(text, ',');
           require(offsets.size() <= 2, "{} is not N or INPUT,OUTPUT", in_quotes(text));
           request.input_offset = parse_integer(offsets.front(), 0, 1 << 20);
           request.output_offset = parse_integer(offsets.back(), 0, 1 << 20);
         });
  option(bench, "--root", "RANK", "The root of a rooted collective (0)",
         [&](Text text) { request.root = parse_int(text, 0, kMaxHostRanks - 1); });
  option(bench, "--rows", "N", "Reduce-scatter a matrix of N rows along its last dimension (1)",
         [&](Text text) { request.rows = parse_int(text, 1, 1 << 20); });
  option(bench, "--output-dtype", "TYPE", "An fp8 type for the fused norm's output",
         [&](Text text) { request.output_type = parse_data_type(text); });
  option(bench, "--quantization", "KIND",
         "The norm's dynamic scales: fp8_per_token, fp8_per_128, fp8_per_128_pow2 or nvfp4",
         [&](Text text) { request.quantization = parse_quantization(text); });
}

void add_method_options(CLI::App& bench, Request& request) {
  bench.add_flag("--eager", request.eager, "Queue GPU calls one by one, not from a graph");
  option(bench, "--calls", "N", "GPU calls in one sample (by their duration, 5 to 200)",
         [&](Text text) { request.calls = parse_int(text, 1, 100'000); });
  option(bench, "--samples", "N", "Samples at each size (GPU 15; host by duration, 7 to 5000)",
         [&](Text text) { request.samples = parse_int(text, 1, 1'000'000); });
  bench.add_flag("--footprint", request.footprint,
                 "Also measure the memory that a new group takes for the call");
}

/// All that a `--case` may set.
void add_case_options(CLI::App& bench, Request& request) {
  option(bench, "collective", "NAME", list_operations(),
         [&](Text text) { request.operation = &parse_operation(text); });
  add_operand_options(bench, request);
  add_workload_options(bench, request);
  add_method_options(bench, request);
}

Request completed(Request request) {
  require(request.operation != nullptr, "name an operation: {}", list_operations());
  if (request.sizes.empty()) {
    request.sizes = parse_sizes(request.operation->takes(kData) ? "1K:64M" : "0");
  }
  validate(request);
  return request;
}

/// `request` holds the options of the command line, which the case's words override.
Request parse_case(Request request, Text words) {
  request.name = words;
  const std::vector<std::size_t> common_sizes = std::exchange(request.sizes, {});
  CLI::App parser;
  parser.set_help_flag();
  add_case_options(parser, request);
  try {
    parser.parse(words);
    if (request.sizes.empty() && request.operation != nullptr && request.operation->takes(kData)) {
      request.sizes = common_sizes;
    }
    return completed(request);
  } catch (const std::runtime_error& error) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("--case {}: {}", in_quotes(words), error.what()));
  }
}

void add_ranks_option(CLI::App& bench, Request& request) {
  option(bench, "-n,--ranks", "N", "How many ranks (the launcher's; else one a GPU, at least 2)",
         [&](Text text) { request.ranks = parse_int(text, 1, kMaxHostRanks); });
}

CLI::App& add_moe(CLI::App& bench, MoeRequest& request) {
  CLI::App& moe = *bench.add_subcommand("moe", "Check and time a router's dispatch and combine");
  add_ranks_option(moe, request.bench);
  add_job_options(moe, request.bench);
  option(moe, "--tokens", "COUNTS", "On each rank: 1,16 or 1:4096[:FACTOR] (1,16,128)",
         [&](Text text) { request.tokens = parse_sizes(text); });
  option(moe, "--experts", "N", "In all (256)",
         [&](Text text) { request.experts = parse_int(text, 1, kMaxExperts); });
  option(moe, "--top-k", "N", "Experts of each token (8)",
         [&](Text text) { request.top_k = parse_int(text, 1, kMaxTopK); });
  option(moe, "--hidden", "N", "Elements in a token (7168)",
         [&](Text text) { request.bench.hidden = parse_int(text, 1, 1 << 24); });
  option(moe, "--dtype", "TYPE", "fp32, fp16 or bf16 (bf16)",
         [&](Text text) { request.bench.type = parse_data_type(text); });
  option(moe, "--layout", "L[,M]", "by-expert or flat (both)", [&](Text text) {
    request.layouts.clear();
    for (const auto name : split(text, ',')) request.layouts.push_back(parse_expert_layout(name));
  });
  option(moe, "--routing", "KIND", "random, or skewed to the first experts (random)",
         [&](Text text) {
           request.skewed = choose<bool>(text, {{"random", false}, {"skewed", true}});
         });
  option(moe, "--memory", "KIND", "Of the rows: symmetric or ordinary (ordinary)", [&](Text text) {
    request.bench.symmetric = choose<bool>(text, {{"symmetric", true}, {"ordinary", false}});
  });
  moe.add_flag("--eager", request.bench.eager, "Queue GPU calls one by one, not from a graph");
  option(moe, "--calls", "N", "GPU calls in one sample (50; 5 past 256 tokens)",
         [&](Text text) { request.bench.calls = parse_int(text, 1, 100'000); });
  option(moe, "--samples", "N", "Samples of each time (GPU 15; host 51)",
         [&](Text text) { request.bench.samples = parse_int(text, 1, 1'000'000); });
  return moe;
}

CLI::App& add_bench(CLI::App& app, Request& request, std::vector<std::string>& cases) {
  CLI::App& bench = *app.add_subcommand("bench", "Check and time an operation over many sizes");
  add_ranks_option(bench, request);
  add_job_options(bench, request);
  add_case_options(bench, request);
  bench.add_option("--case", cases, "One of several sweeps in one job: 'all-reduce --op avg'")
      ->type_name("WORDS")
      ->allow_extra_args(false);
  return bench;
}

std::vector<int> parse_rank_counts(Text text) {
  std::vector<int> counts;
  for (const auto count : split(text, ',')) {
    counts.push_back(parse_int(std::string(count), 2, kMaxHostRanks));
  }
  return counts;
}

CLI::App& add_tune(CLI::App& app, TuneRequest& request) {
  CLI::App& tune = *app.add_subcommand("tune", "Measure this machine's algorithm thresholds");
  option(tune, "-n,--ranks", "N[,M]",
         "Rank counts (the launcher's; else 2, and 4 and 8 if they fit)",
         [&](Text text) { request.rank_counts = parse_rank_counts(text); })
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  option(tune, "--table", "FILE", "The table (SYMMEM_TUNING, or else symmem-tuning.txt)",
         [&](Text text) {
           require(!text.empty(), "the name is empty");
           request.table = text;
         });
  tune.add_flag_callback(
      "--verify", [&] { request.verify = true; },
      "Write no table; only time the automatic choice beside every forced one");
  add_job_options(tune, request.bench);
  add_operand_options(tune, request.bench);
  option(tune, "--sizes", "SIZES", "4K,1M or 1K:64M[:FACTOR] (GPU 1K:16M; host 64:1M)",
         [&](Text text) { request.bench.sizes = parse_sizes(text); });
  option(tune, "--dtype", "TYPE", "fp32, fp16 or bf16 (GPU bf16; host fp32)",
         [&](Text text) { request.type = parse_data_type(text); });
  option(tune, "--rounds", "N", "Times that each point is measured (5)",
         [&](Text text) { request.rounds = parse_int(text, 1, 1000); });
  option(tune, "--samples", "N", "Samples of a point in one round (GPU 5; host by duration)",
         [&](Text text) { request.bench.samples = parse_int(text, 1, 10'000); });
  return tune;
}

CLI::App& add_top(CLI::App& app, TopRequest& request) {
  CLI::App& top = *app.add_subcommand("top", "Show running jobs, and the rank that each waits for");
  option(top, "process", "PID", "Only jobs with a rank in this process or in a descendant",
         [&](Text text) { request.process = parse_int(text, 1, std::numeric_limits<int>::max()); });
  option(top, "-i,--interval", "TIME", "Between two readings (1s)", [&](Text text) {
    request.interval = parse_duration(text);
    require(request.interval >= std::chrono::milliseconds(100) &&
                request.interval <= std::chrono::hours(24),
            "{} is not from 100ms to 24h", in_quotes(text));
  });
  top.add_flag("--once", request.once, "Print once, as it does to a pipe or a file");
  top.add_flag("--json", request.json, "Print JSON, once");
  return top;
}

CLI::App& add_doctor(CLI::App& app, DoctorRequest& request) {
  CLI::App& doctor = *app.add_subcommand(
      "doctor", "Say what works here and why the rest does not, and measure the links");
  doctor.add_flag("--json", request.json, "Print JSON");
  doctor.add_flag("--no-links", request.no_links, "Measure nothing, and so leave the GPUs alone");
  option(doctor, "-n,--ranks", "N", "Whose links to measure (one a GPU, at least 2)",
         [&](Text text) { request.links.ranks = parse_int(text, 2, kMaxGpuRanks); });
  option(doctor, "--timeout", "TIME", "The deadline of each wait (10s)",
         [&](Text text) { request.links.timeout = parse_deadline(text); });
  option(doctor, "--plant", "torn|dropped", "Damage a packet of each pair, to see it reported",
         [&](Text text) {
           request.links.damage =
               choose<Damage>(text, {{"torn", Damage::torn}, {"dropped", Damage::dropped}});
         });
  return doctor;
}

CLI::App& add_report(CLI::App& app, ReportRequest& request) {
  CLI::App& report =
      *app.add_subcommand("report", "Check and time this machine, and write a file for an issue");
  option(report, "--json", "FILE", "The report; - is standard output (symmem-report.json)",
         [&](Text text) { request.json = text; });
  option(report, "--device", "cpu|cuda", "What to check (cuda if there is a GPU)", [&](Text text) {
    request.device =
        choose<DeviceKind>(text, {{"cpu", DeviceKind::cpu}, {"cuda", DeviceKind::cuda}});
  });
  option(report, "-n,--ranks", "N[,M]",
         "Rank counts (2, 3 and one a GPU; 2, 3 and 5 on one device)",
         [&](Text text) { request.rank_counts = parse_rank_counts(text); });
  option(report, "--parts", "P[,Q]", "Of links, checks, speed and peers (all)", [&](Text text) {
    using enum ReportPart;
    request.parts.clear();
    for (const auto name : split(text, ',')) {
      request.parts.insert(choose<ReportPart>(
          std::string(name),
          {{"links", links}, {"checks", checks}, {"speed", speed}, {"peers", peers}}));
    }
  });
  option(report, "--only", "A[,B]", "Check only these operations and kernels of symmem bench",
         [&](Text text) { request.only = text; });
  option(report, "--timeout", "TIME", "The deadline of each wait (20s)",
         [&](Text text) { request.timeout = parse_deadline(text); });
  option(report, "--limit", "TIME", "After which a check or another part has hung (5min)",
         [&](Text text) { request.limit = parse_deadline(text); });
  option(report, "--python", "PROGRAM", "The one that has the peers (the package's, or python3)",
         [&](Text text) { request.python = text; })
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  return report;
}

CLI::App& add_check(CLI::App& app, CheckRequest& request) {
  CLI::App& check = *app.add_subcommand("check", "The ranks of a report's checks")->group("");
  add_ranks_option(check, request.job);
  option(check, "--device", "DEVICE", "", [&](Text text) { request.job.device = text; });
  option(check, "--timeout", "TIME", "",
         [&](Text text) { request.job.group.timeout = parse_duration(text); });
  option(check, "--only", "A[,B]", "", [&](Text text) {
    for (const auto name : split(text, ',')) request.only.push_back(normalized(name));
  });
  option(check, "--skip", "N", "", [&](Text text) { request.skip = parse_int(text, 0, 1 << 20); });
  return check;
}

CLI::App& add_paths(CLI::App& app, PathsRequest& request) {
  CLI::App& paths = *app.add_subcommand("paths", "Print where the headers and libraries are");
  option(paths, "part", "NAME", "Print only one: " + list_parts(),
         [&](Text text) { request.part = text; });
  return paths;
}

}  // namespace

Invocation parse_command_line(const std::vector<std::string>& words) {
  CLI::App app("Symmetric memory, signals and collectives for GPUs and CPUs", "symmem");
  app.set_version_flag("--version", "symmem " SYMMEM_VERSION);
  app.require_subcommand(0, 1);

  Job job;
  Request request;
  std::vector<std::string> cases;
  MoeRequest moe_request;
  TuneRequest tune_request;
  TopRequest top_request;
  DoctorRequest doctor_request;
  PathsRequest paths_request;
  ReportRequest report_request;
  CheckRequest check_request;
  const CLI::App& run = add_run(app, job);
  CLI::App& benchmark = add_bench(app, request, cases);
  const CLI::App& moe = add_moe(benchmark, moe_request);
  const CLI::App& tuner = add_tune(app, tune_request);
  const CLI::App& monitor = add_top(app, top_request);
  const CLI::App& doctor = add_doctor(app, doctor_request);
  const CLI::App& reporter = add_report(app, report_request);
  const CLI::App& checker = add_check(app, check_request);
  const CLI::App& paths = add_paths(app, paths_request);

  // What follows `--` is the program's, and no parser touches it.
  const auto dashes = std::ranges::find(words, "--");
  if (dashes != words.end()) job.command.assign(dashes + 1, words.end());
  try {
    app.parse(std::vector(std::make_reverse_iterator(dashes), words.rend() - 1));
  } catch (const CLI::ParseError& error) {
    return Exit{app.exit(error) == 0 ? 0 : kUsageError};
  }

  if (run.parsed()) {
    for (Text word : run.remaining()) {
      require(!word.starts_with('-'), "run has no option {}", printable(word));
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("put -- before the program: symmem run -n N -- {}", printable(word)));
    }
    require(!job.command.empty(), "name a program: symmem run -n N -- PROGRAM [ARGUMENTS]");
    return job;
  }
  require(job.command.empty(), "only run takes a program after --");
  if (moe.parsed()) {
    require(benchmark.parse_order().empty(), "put the options after moe: symmem bench moe -n 4");
    return moe_request;
  }
  if (benchmark.parsed()) {
    std::vector<Request> requests;
    if (cases.empty()) requests.push_back(completed(request));
    for (Text text : cases) requests.push_back(parse_case(request, text));
    return requests;
  }
  if (tuner.parsed()) return tune_request;
  if (monitor.parsed()) return top_request;
  if (paths.parsed()) return paths_request;
  if (reporter.parsed()) return report_request;
  if (checker.parsed()) return check_request;
  if (doctor.parsed()) return doctor_request;
  std::fputs(app.help().c_str(), stderr);
  return Exit{kUsageError};
}

}  // namespace symmem::cli
