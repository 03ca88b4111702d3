// `symmem report`: checks and times this machine, and writes one file that is fit to publish.
#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <symmem/device.hpp>

namespace symmem::cli {

enum class ReportPart { links, checks, speed, peers };

struct ReportRequest {
  std::set<ReportPart> parts = {ReportPart::links, ReportPart::checks, ReportPart::speed,
                                ReportPart::peers};
  std::optional<DeviceKind> device;  ///< The GPUs if there are any, unless set.
  std::vector<int> rank_counts;
  std::string only;  ///< For `symmem check`.
  Timeout timeout = std::chrono::seconds(20);
  Timeout limit = std::chrono::minutes(5);
  std::string python = "python3";
  std::string json = "symmem-report.json";
};

/// Returns the exit code, which is 0 if no part failed.
int write_report(const ReportRequest& request);

}  // namespace symmem::cli
