#include "bench/report.hpp"

#include <fmt/format.h>

#include "bench/operations.hpp"

namespace symmem::cli {
namespace {

constexpr std::string_view kColumns =
    "{}{:>11} {:>11} {:>11} {:>7} {:>11} {:>10} {:>7} {:>8} {:>8} {:>7}{}\n";

}  // namespace

std::string describe_device(const Report& report) {
  const DeviceProperties& properties = report.device.properties();
  std::string text = fmt::format("{}: {} ({})", to_string(report.device), properties.name,
                                 properties.architecture);
  if (report.max_blocks) text += fmt::format(", at most {} blocks a rank", *report.max_blocks);
  if (report.bound) text += ", each rank bound to a processor";
  if (report.shared_gpu) {
    text += report.mps ? "\n# Ranks share a GPU under MPS: these are not NVLink figures."
                       : "\n# Ranks share a GPU without MPS: these figures measure time slices.";
  }
  return text;
}

std::size_t Report::wrong() const {
  std::size_t total = 0;
  for (const Row& row : rows) total += row.wrong;
  return total;
}

std::string format_heading(const Report& report) {
  const Request& request = report.request;
  std::string title = fmt::format("{}, {} rank{}", request.operation->name, report.ranks,
                                  report.ranks == 1 ? "" : "s");
  if (request.operation->takes(kData)) {
    title += request.symmetric ? ", symmetric memory" : ", ordinary memory";
  }
  if (request.in_place) title += ", in place";
  if (request.input_offset + request.output_offset != 0) {
    title += fmt::format(", offsets {} and {}", request.input_offset, request.output_offset);
  }
  return fmt::format("# symmem {}: {}\n# {}\n# {}\n#\n", SYMMEM_VERSION, title,
                     describe_device(report), report.method.description) +
         fmt::format(kColumns, "#", "size", "count", "type", "redop", "algorithm", "time", "spread",
                     "algbw", "busbw", "#wrong", "  kernel") +
         fmt::format(kColumns, "#", "(B)", "(elements)", "", "", "", "(us)", "(IQR)", "(GB/s)",
                     "(GB/s)", "", "");
}

std::string format_row(const Report& report, const Row& row) {
  const Request& request = report.request;
  const auto shown = [&](unsigned options, std::string_view text) {
    return (request.operation->options & options) != 0 ? text : "-";
  };
  const double spread = row.time.interquartile_range() / row.time.median;
  const std::string footprint =
      row.group_bytes ? fmt::format("# A new group takes {:.1f} MiB a rank for that call.\n",
                                    static_cast<double>(*row.group_bytes) / (1 << 20))
                      : "";
  return fmt::format(kColumns, " ", row.bytes, row.count, shown(kData, to_string(request.type)),
                     shown(kOp | kNorm, to_string(request.op)),
                     shown(kAlgorithm, to_string(row.algorithm)),
                     fmt::format("{:.2f}", row.time.median), fmt::format("{:.1f}%", 100 * spread),
                     fmt::format("{:.2f}", row.algorithm_bandwidth),
                     fmt::format("{:.2f}", row.bus_bandwidth), row.wrong,
                     fmt::format("  {}", row.kernel.empty() ? "-" : row.kernel)) +
         footprint;
}

std::string format_summary(std::size_t wrong) {
  return fmt::format("# Wrong values: {} {}\n", wrong, wrong == 0 ? "OK" : "FAILED");
}

}  // namespace symmem::cli
