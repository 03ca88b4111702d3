#include "report/parts.hpp"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "bench/request.hpp"
#include "console.hpp"
#include "paths.hpp"
#include "report/transcript.hpp"
#include "run/process.hpp"

namespace symmem::cli {
namespace {

/// A job that dies costs a deadline and a start. After these, the rest would only repeat it.
constexpr int kMostDeaths = 8;

/// How benchmarks/report_part.py says that a peer is missing.
constexpr int kMissingPeer = 77;

Json verdict(std::string_view status, const std::string& reason = {}) {
  return {{"status", status}, {"reason", reason.empty() ? Json() : Json(reason)}};
}

Json failed(const Transcript& transcript, const std::string& otherwise = "it printed no result") {
  Json part = verdict("failed", transcript.failure.empty() ? otherwise : transcript.failure);
  part["log"] = transcript.log;
  return part;
}

/// Of a program that prints one object. Libraries may have printed something before it.
Json part_of(const Transcript& transcript) {
  const std::size_t start = ("\n" + transcript.output).rfind("\n{");
  const Json result =
      Json::parse(transcript.output.substr(std::min(start, transcript.output.size())), nullptr,
                  /*allow_exceptions=*/false);
  Json part = transcript.code == 0 && result.is_object() ? verdict("passed") : failed(transcript);
  if (result.is_object()) part["result"] = result;
  return part;
}

Command own_command(const char* name, const ReportRequest& request) {
  return {{own_path(), name, "--timeout", fmt::format("{:f}", request.timeout.count())}};
}

Command with(Command command, std::initializer_list<std::string> words) {
  command.words.insert(command.words.end(), words);
  return command;
}

/// Runs one job from the first check that is not settled, and adds those that it settles. A check
/// in which it dies has failed. `planned` becomes the list of all.
Transcript continue_checks(const Command& command, Timeout limit, Json& planned, Json& settled) {
  Transcript job = transcribe(with(command, {"--skip", std::to_string(settled.size())}), limit);
  bool started = false;
  for (const std::string_view line : split(job.output, '\n')) {
    const Json checks = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!checks.is_array()) continue;
    if (std::exchange(started, true)) {
      settled.push_back(checks.at(0));
    } else {
      planned = checks;
    }
  }
  if (started && settled.size() < planned.size()) {
    settled.push_back(planned[settled.size()]);
    settled.back().update(failed(job));
  }
  return job;
}

Json run_checks_of(const Command& command, Timeout limit) {
  Json planned = Json::array();
  Json settled = Json::array();
  Transcript last;
  for (int deaths = 0; deaths < kMostDeaths; ++deaths) {
    const std::size_t before = settled.size();
    last = continue_checks(command, limit, planned, settled);
    if (settled.size() == before || settled.size() == planned.size()) break;
  }

  const auto failures = std::ranges::count_if(
      settled, [](const Json& check) { return check.at("status") == "failed"; });
  const std::size_t unrun = planned.size() - settled.size();
  Json part = last.code == 0 && !settled.empty() ? verdict("passed") : failed(last);
  if (failures != 0 || unrun != 0) {
    part.update(
        verdict("failed", fmt::format("{} of {} checks failed", failures, planned.size()) +
                              (unrun != 0 ? fmt::format(", and {} did not run", unrun) : "")));
  }
  part["checks"] = settled;
  return part;
}

Json run_peer(const ReportRequest& request, const std::string& name, int ranks) {
  const std::filesystem::path script = benchmarks_folder() / "report_part.py";
  if (!exists(script)) return verdict("skipped", "this installation lacks the benchmarks");
  try {
    const Transcript transcript =
        transcribe({{request.python, script, name, "--ranks", std::to_string(ranks), "--build",
                     std::filesystem::path(own_path()).parent_path().parent_path()}},
                   request.limit);
    if (transcript.code != kMissingPeer || transcript.log.empty()) return part_of(transcript);
    return verdict("skipped", transcript.log.back());
  } catch (const std::system_error& error) {
    return verdict("skipped", error.what());
  }
}

std::vector<Json> gpus_in(const Json& doctor) {
  std::vector<Json> gpus;
  for (const Json& device : doctor.value("devices", Json::array())) {
    if (device.at("device") != "cpu") gpus.push_back(device);
  }
  return gpus;
}

/// Kernels differ for 2 ranks, up to 4 and more. Of several GPUs, each rank has its own.
std::vector<int> rank_counts_to_check(int gpus) {
  if (gpus <= 1) return {2, 3, 5};
  std::vector<int> counts{2, 3};
  std::erase_if(counts, [&](int ranks) { return ranks >= gpus; });
  counts.push_back(gpus);
  return counts;
}

/// Empty if they can run.
std::string why_no_gpu_peers(const std::string& device, const Json& doctor) {
  if (device == "cpu") return "it needs a GPU";
  bool peer_access = true;
  for (const Json& gpu : gpus_in(doctor)) {
    for (const Json& peer : gpu.at("peer_access")) peer_access &= peer.at("available") == true;
  }
  for (const Json& link : doctor.value("links", Json::array()))
    peer_access &= link.at("topology") != "host-memory";
  return peer_access ? "" : "its kernels need peer access";
}

}  // namespace

Json run_doctor(const ReportRequest& request) {
  Command command = with(own_command("doctor", request), {"--json"});
  if (!request.parts.contains(ReportPart::links)) command.words.emplace_back("--no-links");
  Json part = part_of(transcribe(command, request.limit));
  const Json links = part.value("result", Json::object()).value("links", Json::array());
  const auto unsound =
      std::ranges::count_if(links, [](const Json& link) { return link.at("sound") == false; });
  if (unsound != 0)
    part.update(verdict("failed", fmt::format("{} of {} links failed", unsound, links.size())));
  return part;
}

std::string device_to_check(const ReportRequest& request, const Json& doctor) {
  const DeviceKind found = gpus_in(doctor).empty() ? DeviceKind::cpu : DeviceKind::cuda;
  return request.device.value_or(found) == DeviceKind::cpu ? "cpu" : "cuda";
}

std::vector<PlannedPart> plan_parts(const ReportRequest& request, const Json& doctor) {
  const std::string device = device_to_check(request, doctor);
  const std::vector<Json> gpus = device == "cpu" ? std::vector<Json>() : gpus_in(doctor);
  const bool chosen = !request.rank_counts.empty();
  const std::vector<int> counts =
      chosen ? request.rank_counts : rank_counts_to_check(static_cast<int>(gpus.size()));
  const int timed = chosen || gpus.size() > 1 ? std::ranges::max(counts) : 2;
  const auto job = [&](const char* name, int ranks) {
    return with(own_command(name, request), {"--device", device, "-n", std::to_string(ranks)});
  };

  std::vector<PlannedPart> parts;
  const auto add_checks = [&](const std::string& name, const Command& command) {
    parts.push_back({name, [=, &request] { return run_checks_of(command, request.limit); }});
  };
  if (request.parts.contains(ReportPart::checks)) {
    for (const int ranks : counts) {
      const Command all = job("check", ranks);
      add_checks(fmt::format("checks, {} ranks", ranks),
                 request.only.empty() ? all : with(all, {"--only", request.only}));
    }
    if (request.only.empty() && gpus.size() > 1 &&
        gpus[0].at("features").at("multicast").at("available") == true) {
      Command staged = with(job("check", timed), {"--only", "multicast"});
      staged.variables["SYMMEM_SAME_BITS"] = "off";
      add_checks(fmt::format("staged multicast, {} ranks", timed), staged);
    }
  }
  if (request.parts.contains(ReportPart::speed)) {
    const Command bench =
        with(job("bench", timed),
             {"--json", "-", "--dtype", "bf16", "--samples", "5", "--sizes", "1K:64M:16", "--case",
              "all-reduce --sizes 1K:16M:4 --kernel automatic,all", "--case", "all-gather",
              "--case", "reduce-scatter", "--case", "all-to-all", "--case", "send-recv"});
    parts.push_back({fmt::format("speed, {} ranks", timed),
                     [=, &request] { return part_of(transcribe(bench, request.limit)); }});
  }
  if (request.parts.contains(ReportPart::peers)) {
    for (const std::string name : {"gpu.pytorch", "gpu.flashinfer", "host.mpi"}) {
      const std::string obstacle = name.starts_with("gpu") ? why_no_gpu_peers(device, doctor) : "";
      parts.push_back({name, [=, &request] {
                         return obstacle.empty() ? run_peer(request, name, timed)
                                                 : verdict("skipped", obstacle);
                       }});
    }
  }
  return parts;
}

}  // namespace symmem::cli
