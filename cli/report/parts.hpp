// The parts of a report. Each runs in processes of its own, and is an object with a `status`, the
// `reason` why that is not `passed`, and the `result` that its program printed.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "report/report.hpp"

namespace symmem::cli {

using Json = nlohmann::ordered_json;

struct PlannedPart {
  std::string name;
  std::function<Json()> run;
};

/// `symmem doctor`. It comes first, since what it finds decides the rest.
Json run_doctor(const ReportRequest& request);

/// `cpu` or `cuda`.
std::string device_to_check(const ReportRequest& request, const Json& doctor);

/// The rest, given the doctor's result. They refer to `request`.
std::vector<PlannedPart> plan_parts(const ReportRequest& request, const Json& doctor);

}  // namespace symmem::cli
