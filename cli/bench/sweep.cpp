#include "bench/sweep.hpp"

#include <algorithm>
#include <utility>

#include <symmem/environment.hpp>

#include "bench/binding.hpp"
#include "bench/footprint.hpp"
#include "bench/measure.hpp"
#include "bench/operations.hpp"
#include "bench/placement.hpp"
#include "bench/report.hpp"
#include "bench/selections.hpp"
#include "console.hpp"
#include "json.hpp"
#include "output.hpp"
#include "run/job.hpp"
#include "run/process.hpp"

namespace symmem::cli {
namespace {

constexpr Method kHost{"host",
                       "Median over calls of the slowest rank; each call's input is freshly "
                       "written and its output read, off the clock."};
constexpr Method kGraph{"graph",
                        "Median over samples of the slowest rank; a sample is calls replayed from "
                        "a CUDA graph, timed with events."};
constexpr Method kEager{"eager",
                        "Median over samples of the slowest rank; a sample is calls queued one by "
                        "one, timed with events."};

Row make_row(const Report& report, std::size_t count, Selection asked, const Measurement& result) {
  const Spread time = spread_of(result.seconds);
  const std::size_t bytes = count * size_of(report.request.type);
  const double bandwidth = static_cast<double>(bytes) / time.median / 1e3;
  const int passes = report.request.operation->passes;
  const double bus_factor = passes == 0 ? 1 : passes * (report.ranks - 1.0) / report.ranks;
  return {.bytes = bytes,
          .count = count,
          .asked = asked,
          .algorithm = result.algorithm,
          .kernel = result.kernel,
          .time = time,
          .samples = result.seconds.size(),
          .calls = result.calls,
          .algorithm_bandwidth = bandwidth,
          .bus_bandwidth = bandwidth * bus_factor,
          .wrong = result.wrong};
}

/// `Group::last_kernel` knows only collectives, so another call has a name if it has no choice.
std::string_view only_kernel(Testbed& testbed) {
  const std::string_view call = testbed.request().operation->call;
  if (call.empty()) return {};
  const std::vector<KernelInfo> kernels = testbed.group().kernels(call);
  return kernels.size() == 1 ? kernels.front().name : "";
}

Report sweep(Testbed& testbed, bool bound, const Output& output) {
  const Request& request = testbed.request();
  Report report = start_report(testbed, bound);
  output.show(format_heading(report));
  for (const std::size_t size : request.sizes) {
    const std::size_t count = size / size_of(request.type);
    const Workload workload = request.operation->prepare(testbed, count);
    const std::size_t bytes = workload.count * size_of(request.type);
    const std::vector<Selection> selections = selections_for(testbed, bytes);
    if (selections.empty()) output.show(fmt::format("# {} B: too large for the kernel\n", bytes));
    for (const Selection selection : selections) {
      Row row = make_row(report, workload.count, selection, measure(testbed, workload, selection));
      if (!request.operation->takes(kKernel)) row.kernel = only_kernel(testbed);
      if (request.footprint) row.group_bytes = measure_footprint(testbed, count, selection);
      output.show(format_row(report, row));
      report.rows.push_back(row);
    }
  }
  output.show(format_summary(report.wrong()));
  return report;
}

int bench_as_rank(std::span<const Request> requests) {
  const Request& job = requests.front();
  const Device device = device_for(job);
  device.select();
  Testbed testbed(requests, Group::from_environment(device, job.group));
  const Group& group = testbed.group();
  for (const Request& request : requests) {
    require(request.root < group.size(), "--root {} is not one of the {} ranks", request.root,
            group.size());
    testbed.use(request);
    selections_for(testbed, 0);  // Refuses a late case's mistake before anything is measured.
  }

  const Output output(group.rank(), job.json);
  const bool bound = !testbed.on_gpu() && job.bind && bind_to_processor(group.rank(), group.size());
  std::vector<Report> reports;
  for (const Request& request : requests) {
    testbed.use(request);
    reports.push_back(sweep(testbed, bound, output));
  }
  if (group.rank() == 0) output.save(job.name ? to_json(reports) : to_json(reports.front()));

  // A launcher may end every rank once one has failed, so none leaves before the results are out.
  testbed.barrier();
  testbed.synchronize();
  return std::ranges::any_of(reports, &Report::wrong) ? kFailure : 0;
}

}  // namespace

Report start_report(Testbed& testbed, bool bound) {
  const Request& request = testbed.request();
  Report report{.request = request,
                .ranks = testbed.group().size(),
                .device = testbed.group().device(),
                .shared_gpu = ranks_share_a_gpu(testbed),
                .mps = false,
                .bound = bound,
                .max_blocks = {},
                .method = kHost};
  if (testbed.on_gpu()) {
    report.mps = report.device.supports(Feature::mps).available;
    report.max_blocks = max_blocks_for(request);
    report.method = request.eager ? kEager : kGraph;
  }
  return report;
}

int bench(std::span<const Request> requests, std::vector<std::string> command) {
  return run_as_ranks(requests.front(), std::move(command),
                      [&] { return bench_as_rank(requests); });
}

int run_as_ranks(const Request& request, std::vector<std::string> command,
                 const std::function<int()>& as_rank) {
  const std::optional<int> launched = launched_size();
  if (launched && request.ranks.value_or(*launched) == *launched) return as_rank();
  require(launched.value_or(1) == 1, "-n {} contradicts the launcher, which started {} ranks",
          request.ranks.value_or(0), launched.value_or(0));
  require_writable(request.json);

  const std::optional<int> gpus = count_in_child([&] { return gpus_for(request); });
  if (!gpus) return kUsageError;
  command[0] = own_path();
  return launch({.command = std::move(command),
                 .ranks = request.ranks.value_or(std::max(*gpus, 2)),
                 .gpus = *gpus,
                 .mps = request.mps});
}

}  // namespace symmem::cli
