#include "tune/display.hpp"

#include <fmt/format.h>

namespace symmem::cli {
namespace {

std::string format_curve(const Curve& curve) {
  // Every kernel that has room for a larger size has room for the first.
  const auto& columns = curve.points.front().ways;
  std::string text = fmt::format("#\n# {:<19}", curve.operation);
  for (const auto& [way, times] : columns) {
    text += fmt::format("{:>17}", way == Way::automatic ? "automatic" : times.kernel);
  }
  text += fmt::format("  {:<17}over best  allowed\n", "its kernel");

  for (const Point& point : curve.points) {
    text += fmt::format("{:>21}", describe_threshold(point.bytes));
    for (const auto& column : columns) {
      const auto found = point.ways.find(column.first);
      text += found == point.ways.end()
                  ? fmt::format("{:>17}", "-")
                  : fmt::format("{:>17.2f}", spread_of(found->second.samples).median);
    }
    text += fmt::format("  {:<15}", point.ways.at(Way::automatic).kernel);
    const Verdict verdict = judge(point);
    text += fmt::format("{:>+10.1f}%{:>8.1f}%{}\n", 100 * verdict.excess, 100 * verdict.allowance,
                        verdict.holds() ? "" : "  SLOWER");
  }
  return text;
}

}  // namespace

std::string format_survey(const Survey& survey) {
  std::string text = fmt::format(
      "# symmem {}: {}\n# {}. Microseconds a call: the median sample of the slowest rank.\n",
      SYMMEM_VERSION, to_string(survey.tuning.key), survey.workload);
  for (const Curve* curve : survey.curves()) text += format_curve(*curve);
  text += fmt::format("#\n# Thresholds: {} ({})\n", to_string(survey.tuning.thresholds),
                      survey.tuning.source);
  const std::size_t points = survey.all_reduce.points.size() + survey.norm.points.size();
  return text +
         fmt::format("# Automatic is within 5%, or the spread, of the best at {} of {} points.\n\n",
                     points - survey.misses(), points);
}

}  // namespace symmem::cli
