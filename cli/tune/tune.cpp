#include "tune/tune.hpp"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include <symmem/environment.hpp>
#include <symmem/text.hpp>

#include "bench/placement.hpp"
#include "console.hpp"
#include "destination.hpp"
#include "json.hpp"
#include "output.hpp"
#include "run/environment.hpp"
#include "run/job.hpp"
#include "run/process.hpp"
#include "tune/display.hpp"
#include "tune/table.hpp"
#include "tune/trials.hpp"

namespace symmem::cli {
namespace {

constexpr const char* kDefaultTable = "symmem-tuning.txt";

/// The exit code of a verification that ran to its end, and found `automatic` too slow somewhere.
constexpr int kTooSlow = 3;

/// Finds what would spoil the run before it takes any time.
void prepare_request(TuneRequest& request) {
  const DataType type = request.type.value_or(DataType::float32);
  require(type == DataType::float32 || type == DataType::float16 || type == DataType::bfloat16,
          "--dtype: tuning takes in the fused norm, so it needs fp32, fp16 or bf16, not {}",
          to_string(type));
  const std::vector<std::size_t>& sizes = request.bench.sizes;
  require(std::ranges::all_of(sizes, [](std::size_t size) { return size >= sizeof(float); }),
          "--sizes: the least is {} bytes", sizeof(float));

  if (const std::string named = variable_or("SYMMEM_TUNING"); !request.table && !named.empty()) {
    request.table = named;
  }
  if (!request.verify) {
    request.table = request.table.value_or(kDefaultTable);
    require_writable_table(*request.table);
  } else if (request.table) {
    TuningTable::read(*request.table);
  }
  if (request.table && request.bench.json && *request.bench.json != "-") {
    std::error_code absent;
    const std::string& json = *request.bench.json;
    const bool same = request.verify
                          ? std::filesystem::equivalent(*request.table, json, absent)
                          : Destination(*request.table).target() == Destination(json).target();
    require(!same, "--json names the table");
  }
}

int tune_as_rank(const TuneRequest& request) {
  Trials trials(request);
  const Output output(trials.rank(), request.bench.json);
  if (!request.verify) {
    const Survey survey = trials.survey();
    const Thresholds thresholds = fit(survey);
    output.show(fmt::format("# Measured for {}: {}\n", to_string(survey.tuning.key),
                            to_string(thresholds)));
    if (trials.rank() == 0) store_entry(*request.table, survey, thresholds);
    output.show(fmt::format("# Saved. Groups use it with SYMMEM_TUNING set to {}\n#\n",
                            printable(std::filesystem::absolute(*request.table).native())));
    trials.meet();
  }

  // New times, since the thresholds were chosen to suit the first ones.
  const Survey check = trials.verify(request.table);
  output.show(format_survey(check));
  output.save(to_json(check));
  trials.meet();  // A launcher may end every rank once one has failed.
  return request.verify && check.misses() > 0 ? kTooSlow : 0;
}

/// 2, and then 4 and 8 as far as each rank can have a GPU or a processor to itself.
std::vector<int> default_rank_counts(int gpus) {
  const int places = gpus > 0 ? gpus : Device::cpu().properties().processors;
  std::vector counts{2};
  while (counts.back() * 2 <= std::min(places, 8)) counts.push_back(counts.back() * 2);
  return counts;
}

}  // namespace

int tune(TuneRequest request, std::vector<std::string> command) {
  prepare_request(request);
  std::vector<int>& counts = request.rank_counts;
  if (const int launched = launched_size().value_or(1); launched > 1) {
    require(counts.empty() || counts == std::vector{launched},
            "-n contradicts the launcher, which started {} ranks", launched);
    return tune_as_rank(request);
  }

  const std::optional<int> gpus = count_in_child([&] { return gpus_for(request.bench); });
  if (!gpus) return kUsageError;
  if (counts.empty()) counts = default_rank_counts(*gpus);
  require(!request.bench.json || counts.size() == 1,
          "--json takes one rank count; give it with -n");
  require_writable(request.bench.json);

  command[0] = own_path();
  std::erase(command, "--");
  command.insert(command.end(), {"--ranks", ""});  // The last one counts.
  int result = 0;
  for (const int ranks : counts) {
    command.back() = std::to_string(ranks);
    const int code =
        launch({.command = command, .ranks = ranks, .gpus = *gpus, .mps = request.bench.mps});
    if (code != 0 && code != kTooSlow) return code;
    result = std::max(result, code);
  }
  return result;
}

}  // namespace symmem::cli
