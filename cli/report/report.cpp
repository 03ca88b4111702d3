#include "report/report.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>

#include <symmem/environment.hpp>
#include <symmem/text.hpp>

#include "console.hpp"
#include "output.hpp"
#include "report/parts.hpp"
#include "report/redactor.hpp"
#include "run/process.hpp"

namespace symmem::cli {
namespace {

constexpr int kReportVersion = 1;  // It changes when a field is removed or changes its meaning.

/// These tell one card or machine from another.
constexpr std::array<std::string_view, 2> kIdentifyingFields{"uuid", "pci_address"};

/// These hold only symmem's own words and the makers' names, which a host that is called `gpu` or a
/// user who is called `nvidia` must not garble. All other text is redacted.
constexpr std::array<std::string_view, 24> kVerbatimFields{
    "advertised", "algorithm", "architecture", "collective",  "contender", "cpu",
    "device",     "dtype",     "format",       "from_device", "gpu",       "hardware",
    "kernel",     "name",      "operation",    "part",        "section",   "setting",
    "status",     "symmem",    "to_device",    "topology",    "vendor",    "wrong_cases"};

void redact(Json& json, const Redactor& redactor, std::string_view field = {}) {
  if (std::ranges::count(kIdentifyingFields, field) != 0) {
    json = nullptr;
  } else if (json.is_object()) {
    for (const auto& item : json.items()) redact(item.value(), redactor, item.key());
  } else if (json.is_array()) {
    for (Json& element : json) redact(element, redactor, field);
  } else if (json.is_string() && std::ranges::count(kVerbatimFields, field) == 0) {
    json = redactor(json.get<std::string>());
  }
}

Json describe_system() {
  utsname system{};
  ::uname(&system);
  Json json = {{"linux", system.release}, {"architecture", system.machine}};
  for (const std::string module : {"nvidia", "amdgpu"}) {
    std::string version;
    std::ifstream("/sys/module/" + module + "/version") >> version;
    json[module] = version.empty() ? Json() : Json(version);
  }
  return json;
}

Json describe_settings() {
  Json json = Json::object();
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (text.starts_with("SYMMEM_")) json[text.substr(0, equals)] = text.substr(equals + 1);
  }
  return json;
}

/// The status, and under it what went wrong.
std::string summary_of(const Json& part) {
  const auto text = [](const Json& value) { return printable(value.get<std::string>()); };
  const auto log_of = [&](const Json& failed) {
    const Json log = failed.value("log", Json::array());
    return log.empty() ? "" : fmt::format("    {}\n", text(log.front()));
  };
  std::string details;
  std::size_t cases = 0;
  for (const Json& check : part.value("checks", Json::array())) {
    cases += check.at("cases").get<std::size_t>();
    if (check.at("status") != "failed") continue;
    details += fmt::format("  {}, {}: {}\n{}", text(check.at("operation")),
                           text(check.at("kernel")), text(check.at("reason")), log_of(check));
    for (const Json& words : check.at("wrong_cases"))
      details += fmt::format("    symmem bench {}\n", text(words));
  }
  if (part.at("status") == "skipped") return fmt::format("skipped: {}\n", text(part.at("reason")));
  if (part.at("status") == "failed") {
    return fmt::format("FAILED: {}\n{}", text(part.at("reason")),
                       details.empty() ? log_of(part) : details);
  }
  return fmt::format("passed{} in {:.1f} s\n", cases != 0 ? fmt::format(" {} cases", cases) : "",
                     part.at("seconds").get<double>());
}

class ReportWriter {
 public:
  explicit ReportWriter(const ReportRequest& request)
      : output_(0, request.json),
        redactor_({std::filesystem::path(own_path()).parent_path().parent_path(),
                   std::filesystem::path(request.python).parent_path().parent_path()}),
        report_{{"format", "symmem-report"},   {"version", kReportVersion},
                {"symmem", SYMMEM_VERSION},    {"passed", false},
                {"complete", false},           {"device", nullptr},
                {"system", describe_system()}, {"settings", describe_settings()},
                {"parts", Json::array()}} {
    redact(report_, redactor_);
    output_.save_draft(text());
  }

  void set_device(const std::string& device) { report_["device"] = device; }

  /// Runs a part, and returns it as it is in the report.
  Json add(const PlannedPart& planned) {
    output_.show(fmt::format("{:<28}", planned.name));
    const Clock::time_point start = Clock::now();
    Json part = {{"name", planned.name}};
    try {
      part.update(planned.run());
    } catch (const std::exception& error) {
      part.update({{"status", "failed"}, {"reason", error.what()}});
    }
    part["seconds"] = std::round(10 * Timeout(Clock::now() - start).count()) / 10;
    redact(part, redactor_);
    report_["parts"].push_back(part);
    output_.save_draft(text());  // The next part may take the machine down.
    output_.show(summary_of(part));
    return part;
  }

  /// Returns whether no part failed.
  bool finish() {
    const bool passed = std::ranges::none_of(
        report_["parts"], [](const Json& part) { return part.at("status") == "failed"; });
    report_["passed"] = passed;
    report_["complete"] = true;
    output_.save(text());
    return passed;
  }

  [[nodiscard]] const Output& output() const { return output_; }

 private:
  [[nodiscard]] std::string text() const {
    return report_.dump(1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
  }

  Output output_;
  Redactor redactor_;
  Json report_;
};

}  // namespace

int write_report(const ReportRequest& request) {
  require(launched_size().value_or(1) == 1, "report starts its own ranks, so run it once");
  ReportWriter writer(request);
  const Json doctor =
      writer.add({"doctor", [&] { return run_doctor(request); }}).value("result", Json::object());
  const std::string device = device_to_check(request, doctor);
  writer.set_device(device);
  for (const PlannedPart& part : plan_parts(request, doctor)) writer.add(part);

  const bool passed = writer.finish();
  writer.output().show(fmt::format(
      "{} on {}.{}\n", passed ? "Passed" : "FAILED",
      device == "cpu" ? "the host; no GPU was checked" : "the GPU back end",
      request.json == "-" ? "" : fmt::format(" The report is {}", printable(request.json))));
  return passed ? 0 : kFailure;
}

}  // namespace symmem::cli
