#include "moe/moe.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "bench/binding.hpp"
#include "bench/cuda.hpp"
#include "bench/placement.hpp"
#include "bench/sweep.hpp"
#include "bench/timing.hpp"
#include "console.hpp"
#include "json.hpp"
#include "moe/layer.hpp"
#include "output.hpp"

namespace symmem::cli {
namespace {

constexpr int kSamples = 15;
constexpr int kHostSamples = 51;
constexpr std::string_view kMoeColumns =
    "{}{:>9} {:>8} {:>9} {:>10} {:>10} {:>10} {:>7} {:>7}  {}\n";

/// Times `call`. On the host, `refresh` writes its inputs anew before each.
Spread time_calls(Testbed& testbed, std::size_t tokens, const std::function<void()>& refresh,
                  const std::function<void()>& call) {
  const Request& request = testbed.request();
  std::vector<double> seconds;
  if (testbed.on_gpu()) {
    const int calls = request.calls.value_or(tokens <= 256 ? 50 : 5);
    std::function<void()> batch = [&] {
      for (int made = 0; made < calls; ++made) call();
    };
    if (!request.eager) batch = capture(testbed.stream(), batch);
    seconds =
        time_on_gpu(testbed.group(), testbed.stream(), batch, request.samples.value_or(kSamples));
    for (double& sample : seconds) sample /= calls;
  } else {
    const auto prepare = [&] {
      refresh();
      testbed.barrier();  // Ranks may sleep in this one, and then leave it late.
    };
    const auto samples = static_cast<std::size_t>(request.samples.value_or(kHostSamples));
    const HostCall fresh{prepare, call, [] {}};
    seconds = time_on_host(testbed.group(), {&fresh, 1}, {.warm_ups = 2, .timed = samples}).front();
  }
  testbed.combine(seconds, ReduceOp::max);
  std::ranges::sort(seconds);
  return spread_of(seconds);
}

std::string format_moe_heading(const MoeReport& report) {
  const MoeRequest& request = report.request;
  return fmt::format(
             "# symmem {}: moe, {} rank{}, top {} of {}, {} routing, rows of {} x {} in {} memory\n"
             "# {}\n# {}\n#\n",
             SYMMEM_VERSION, report.setting.ranks, report.setting.ranks == 1 ? "" : "s",
             request.top_k, request.experts, request.skewed ? "skewed" : "random",
             request.bench.hidden, to_string(request.bench.type),
             request.bench.symmetric ? "symmetric" : "ordinary", describe_device(report.setting),
             report.setting.method.description) +
         fmt::format(kMoeColumns, "#", "layout", "tokens", "rows", "dispatch", "combine", "both",
                     "spread", "#wrong", "kernel") +
         fmt::format(kMoeColumns, "#", "", "(a rank)", "(at most)", "(us)", "(us)", "(us)", "(IQR)",
                     "", "");
}

std::string format_moe_row(const MoeRow& row) {
  const auto shown = [](const Spread& time) { return fmt::format("{:.2f}", time.median); };
  const double spread = row.round_trip.interquartile_range() / row.round_trip.median;
  return fmt::format(kMoeColumns, " ", to_string(row.layout), row.tokens, row.rows,
                     shown(row.dispatch), shown(row.combine), shown(row.round_trip),
                     fmt::format("{:.1f}%", 100 * spread), row.wrong, row.kernel);
}

int moe_as_rank(const MoeRequest& request) {
  const Request& job = request.bench;
  const Device device = device_for(job);
  device.select();
  Testbed testbed({&job, 1}, Group::from_environment(device, job.group));
  const Group& group = testbed.group();
  const Output output(group.rank(), job.json);
  const bool bound = !testbed.on_gpu() && job.bind && bind_to_processor(group.rank(), group.size());

  MoeReport report{request, start_report(testbed, bound)};
  if (!testbed.on_gpu()) {
    report.setting.method.description =
        "Median over calls of the slowest rank; each call's input is freshly written, off the "
        "clock.";
  }
  output.show(format_moe_heading(report));
  for (const ExpertLayout layout : request.layouts) {
    for (const std::size_t tokens : request.tokens) {
      report.rows.push_back(measure_layer(testbed, request, layout, tokens));
      output.show(format_moe_row(report.rows.back()));
    }
  }
  output.show(format_summary(report.wrong()));
  if (group.rank() == 0) output.save(to_json(report));

  // A launcher may end every rank once one has failed, so none leaves before the results are out.
  testbed.barrier();
  testbed.synchronize();
  return report.wrong() != 0 ? kFailure : 0;
}

}  // namespace

MoeRow measure_layer(Testbed& testbed, const MoeRequest& request, ExpertLayout layout,
                     std::size_t tokens) {
  Layer layer(testbed, request, layout, tokens);
  const auto write = [&] { layer.write_tokens(); };
  const auto dispatch = [&] { layer.dispatch(); };
  const auto combine = [&] { layer.combine(); };

  dispatch();
  const std::string_view kernel = testbed.group().last_kernel();

  layer.poison_rows();
  const Spread dispatching = time_calls(testbed, tokens, write, dispatch);
  std::size_t wrong = layer.wrong_rows();

  layer.poison_sums();
  const Spread combining = time_calls(testbed, tokens, dispatch, combine);
  wrong += layer.wrong_sums();

  layer.poison_rows();
  layer.poison_sums();
  const Spread both = time_calls(testbed, tokens, write, [&] {
    dispatch();
    combine();
  });
  wrong += layer.wrong_rows() + layer.wrong_sums();

  // The total passes through the library under test, which must not be able to hide a count.
  auto total = static_cast<double>(wrong);
  auto rows = static_cast<double>(layer.rows());
  testbed.combine({&total, 1}, ReduceOp::sum);
  testbed.combine({&rows, 1}, ReduceOp::max);
  return {.layout = layout,
          .tokens = tokens,
          .rows = static_cast<std::size_t>(rows),
          .scratch_bytes = layer.router().scratch_bytes(),
          .kernel = kernel,
          .dispatch = dispatching,
          .combine = combining,
          .round_trip = both,
          .wrong = std::max(wrong, static_cast<std::size_t>(total))};
}

std::size_t MoeReport::wrong() const {
  std::size_t total = 0;
  for (const MoeRow& row : rows) total += row.wrong;
  return total;
}

int bench_moe(const MoeRequest& request, std::vector<std::string> command) {
  using enum DataType;
  const DataType type = request.bench.type;
  require(type == float32 || type == float16 || type == bfloat16,
          "moe takes fp32, fp16 or bf16, not {}", to_string(type));
  require(request.top_k <= request.experts, "--top-k {} is more than the {} experts", request.top_k,
          request.experts);
  return run_as_ranks(request.bench, std::move(command), [&] { return moe_as_rank(request); });
}

}  // namespace symmem::cli
