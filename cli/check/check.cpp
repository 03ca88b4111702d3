#include "check/check.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include <symmem/text.hpp>

#include "bench/layout.hpp"
#include "bench/measure.hpp"
#include "bench/placement.hpp"
#include "bench/sweep.hpp"
#include "check/cases.hpp"
#include "console.hpp"
#include "json.hpp"
#include "output.hpp"

namespace symmem::cli {
namespace {

constexpr std::size_t kWrongCasesToName = 3;

struct Check {
  CheckResult result;
  std::function<void(CheckResult&)> run;
};

template <class Case>
void note_case(CheckResult& result, const Case& request, std::size_t wrong) {
  ++result.cases;
  result.wrong += wrong;
  if (wrong != 0 && result.wrong_cases.size() < kWrongCasesToName)
    result.wrong_cases.push_back(bench_words(request));
}

Check check_of(Testbed& testbed, const Operation& operation, std::optional<KernelInfo> kernel) {
  const auto run = [&testbed, &operation, kernel](CheckResult& result) {
    for (const Request& request : cases_for(operation, kernel, testbed.group().size())) {
      testbed.use(request);
      const Workload workload =
          operation.prepare(testbed, request.sizes.front() / size_of(request.type));
      note_case(result, request, verify(testbed, workload, {.kernel = kernel ? kernel->name : ""}));
    }
  };
  return {{operation.name, kernel ? kernel->name : "automatic"}, run};
}

Check check_of(Testbed& testbed, ExpertLayout layout) {
  const auto run = [&testbed, layout](CheckResult& result) {
    for (const MoeRequest& request : cases_for(layout, testbed.group().size())) {
      testbed.use(request.bench);
      note_case(result, request,
                measure_layer(testbed, request, layout, request.tokens.front()).wrong);
    }
  };
  return {{"moe", to_string(layout)}, run};
}

/// Empty if the operation's multicast kernel can run.
std::string why_no_multicast(const Operation& operation, bool has_mapping) {
  if (!has_mapping) return "this group's buffers have no multicast mapping";
  if ((operation.takes(kNorm) || operation.takes(kUneven)) && !may_choose_multicast())
    return "it needs SYMMEM_SAME_BITS=off";
  return "";
}

/// Collective.
std::vector<Check> list_checks(Testbed& testbed, const std::vector<std::string>& only) {
  const bool has_multicast = testbed.group().allocate(1).handle().multicast != nullptr;
  std::vector<Check> checks;
  for (const Operation& operation : all_operations()) {
    checks.push_back(check_of(testbed, operation, {}));
    if (!operation.takes(kKernel)) continue;
    for (const KernelInfo& kernel : testbed.group().kernels(operation.call)) {
      checks.push_back(check_of(testbed, operation, kernel));
      if (kernel.algorithm == Algorithm::multicast)
        checks.back().result.skipped = why_no_multicast(operation, has_multicast);
    }
  }
  for (const ExpertLayout layout : MoeRequest().layouts)
    checks.push_back(check_of(testbed, layout));

  const auto is_named = [](const Check& check, const std::string& name) {
    return normalized(check.result.operation) == name || normalized(check.result.kernel) == name;
  };
  for (const std::string& name : only) {
    require(std::ranges::any_of(checks, [&](const Check& one) { return is_named(one, name); }),
            "--only: {} is no operation or kernel of this group", in_quotes(name));
  }
  std::erase_if(checks, [&](const Check& check) {
    return !only.empty() &&
           std::ranges::none_of(only, [&](const auto& name) { return is_named(check, name); });
  });
  return checks;
}

int check_as_rank(const CheckRequest& request) {
  Request room = request.job;
  room.sizes = {kLargestCase};
  room.type = DataType::float64;
  room.input_offset = kLargestOffset;
  const Device device = device_for(room);
  device.select();
  Testbed testbed({&room, 1}, Group::from_environment(device, room.group));
  const Output output(testbed.group().rank(), {});

  std::vector<Check> checks = list_checks(testbed, request.only);
  std::vector<CheckResult> names(checks.size());
  std::ranges::transform(checks, names.begin(), &Check::result);
  output.show(to_json_line(names));

  bool wrong = false;
  for (auto& [result, run] : std::span(checks).subspan(std::min(request.skip, checks.size()))) {
    if (result.skipped.empty()) run(result);
    testbed.use(room);
    wrong |= result.wrong != 0;
    output.show(to_json_line({&result, 1}));

    // A rank that went on and crashed would have the launcher end rank 0 before that line is out.
    testbed.barrier();
    testbed.synchronize();
  }
  return wrong ? kFailure : 0;
}

}  // namespace

int run_checks(const CheckRequest& request, std::vector<std::string> command) {
  return run_as_ranks(request.job, std::move(command), [&] { return check_as_rank(request); });
}

}  // namespace symmem::cli
