#include "json.hpp"

#include <nlohmann/json.hpp>

#include "bench/operations.hpp"

namespace symmem::cli {
namespace {

using Json = nlohmann::ordered_json;

// A version changes when a field is removed or changes its meaning, not when one is added.
constexpr int kBenchVersion = 1;
constexpr int kCasesVersion = 1;
constexpr int kMoeVersion = 1;
constexpr int kDoctorVersion = 1;
constexpr int kTuneVersion = 1;
constexpr int kTopVersion = 1;

Json header(const char* format, int version) {
  return {{"format", format}, {"version", version}, {"symmem", SYMMEM_VERSION}};
}

/// Reasons quote the environment, which need not be UTF-8.
std::string dump(const Json& json, bool ascii = false) {
  return json.dump(2, ' ', ascii, Json::error_handler_t::replace) + "\n";
}

Json text_or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

Json describe(const std::string& device, const DeviceProperties& properties) {
  return {{"device", device},
          {"vendor", properties.vendor},
          {"name", properties.name},
          {"architecture", properties.architecture},
          {"uuid", properties.uuid},
          {"pci_address", properties.pci_address},
          {"memory_bytes", properties.memory_bytes},
          {"processors", properties.processors}};
}

Json describe(const std::vector<Finding>& findings) {
  Json json = Json::object();
  for (const auto& [name, support] : findings) {
    json[name] = {{"available", support.available},
                  {"reason", support ? Json() : Json(support.reason)}};
  }
  return json;
}

template <class Value>
Json value_or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json describe(const Link& link) {
  const auto name = [](std::optional<Topology> topology) {
    return topology ? Json(to_string(*topology)) : Json();
  };
  return {{"from", link.from.rank},
          {"to", link.to.rank},
          {"from_device", link.from.device()},
          {"to_device", link.to.device()},
          {"advertised", name(link.advertised)},
          {"topology", name(link.topology)},
          {"reason", text_or_null(link.reason.view())},
          {"latency_us", value_or_null(link.latency_us)},
          {"rate_gb_s", value_or_null(link.rate_gb_s)},
          {"packet_format", text_or_null(to_string(link.format))},
          {"packets", link.packets},
          {"torn", link.torn},
          {"lost", link.lost},
          {"wrong_bytes", link.wrong_bytes},
          {"failure", text_or_null(link.failure.view())},
          {"sound", link.is_sound()}};
}

Json describe(const CheckResult& check) {
  const bool wrong = check.wrong != 0;
  const char* unless_wrong = check.skipped.empty() ? "passed" : "skipped";
  return {{"operation", check.operation},
          {"kernel", check.kernel},
          {"status", wrong ? "failed" : unless_wrong},
          {"reason", wrong ? Json(std::to_string(check.wrong) + " wrong values")
                           : text_or_null(check.skipped)},
          {"cases", check.cases},
          {"wrong_cases", check.wrong_cases}};
}

Json describe(const Spread& time) {
  return {{"min", time.least},
          {"p25", time.lower_quartile},
          {"p75", time.upper_quartile},
          {"max", time.most}};
}

Json describe(const Tuning& tuning) {
  const auto& [key, thresholds, source] = tuning;
  Json json = {{"topology", to_string(key.topology)},
               {"ranks", key.ranks},
               {"hardware", key.hardware},
               {"source", source}};
  for (std::size_t i = 0; i < kThresholdNames.size(); ++i) {
    const std::size_t bytes = thresholds.values()[i];
    json["thresholds"][std::string(kThresholdNames[i])] =
        bytes == kUnlimited ? Json() : Json(bytes);
  }
  return json;
}

Json describe(const Curve& curve, const Point& point) {
  Json json = {{"collective", curve.operation}, {"bytes", point.bytes}};
  for (const auto& [way, times] : point.ways) {
    const Spread time = spread_of(times.samples);
    json["ways"][std::string(to_string(way))] = {
        {"kernel", times.kernel}, {"time_us", time.median}, {"spread_us", describe(time)}};
  }
  const Verdict verdict = judge(point);
  json["verdict"] = {{"best", to_string(verdict.best)},
                     {"excess", verdict.excess},
                     {"allowance", verdict.allowance},
                     {"holds", verdict.holds()}};
  return json;
}

Json describe(const Row& row, bool has_algorithm) {
  return {{"bytes", row.bytes},
          {"count", row.count},
          {"requested_algorithm", has_algorithm ? Json(to_string(row.asked.algorithm)) : Json()},
          {"algorithm", has_algorithm ? Json(to_string(row.algorithm)) : Json()},
          {"requested_kernel", text_or_null(row.asked.kernel)},
          {"kernel", text_or_null(row.kernel)},
          {"time_us", row.time.median},
          {"spread_us", describe(row.time)},
          {"samples", row.samples},
          {"calls_per_sample", row.calls},
          {"algbw_gb_s", row.algorithm_bandwidth},
          {"busbw_gb_s", row.bus_bandwidth},
          {"wrong", row.wrong},
          {"group_bytes", value_or_null(row.group_bytes)}};
}

void add_setting(Json& json, const Report& report) {
  json["seed"] = report.request.seed;
  json["method"] = {{"name", report.method.name}, {"description", report.method.description}};
  json["device"] = describe(to_string(report.device), report.device.properties());
  json["shared_gpu"] = report.shared_gpu;
  json["mps"] = report.mps;
  json["bound"] = report.bound;
  json["max_blocks"] = value_or_null(report.max_blocks);
}

Json describe(const MoeRow& row) {
  const auto timed = [](const Spread& time) {
    return Json{{"time_us", time.median}, {"spread_us", describe(time)}};
  };
  return {{"layout", to_string(row.layout)},
          {"tokens", row.tokens},
          {"rows", row.rows},
          {"scratch_bytes", row.scratch_bytes},
          {"kernel", row.kernel},
          {"dispatch", timed(row.dispatch)},
          {"combine", timed(row.combine)},
          {"both", timed(row.round_trip)},
          {"wrong", row.wrong}};
}

Json describe(const Report& report) {
  const Request& request = report.request;
  const Operation& operation = *request.operation;
  Json json = header("symmem-bench", kBenchVersion);
  const auto set_if = [&](Takes option, const char* key, const Json& value) {
    json[key] = operation.takes(option) ? value : Json();
  };
  json["collective"] = operation.name;
  json["ranks"] = report.ranks;
  set_if(kData, "dtype", to_string(request.type));
  set_if(kData, "memory", request.symmetric ? "symmetric" : "ordinary");
  set_if(kData, "input_offset", request.input_offset);
  set_if(kData, "output_offset", request.output_offset);
  set_if(kOp, "op", to_string(request.op));
  set_if(kInPlace, "in_place", request.in_place);
  set_if(kRoot, "root", request.root);
  set_if(kRows, "rows", request.rows);
  set_if(kNorm, "hidden", request.hidden);
  set_if(kNorm, "output_dtype", to_string(output_type_for(request)));
  set_if(kNorm, "quantization", to_string(request.quantization));
  add_setting(json, report);
  json["wrong"] = report.wrong();
  json["results"] = Json::array();
  for (const Row& row : report.rows) {
    json["results"].push_back(describe(row, operation.takes(kAlgorithm)));
  }
  if (request.name) json["case"] = *request.name;
  return json;
}

Json describe(Place place) {
  const RankStatus* status = place.status();
  return {{"group_id", place.group->id},
          {"group", place.group->name},
          {"description", text_or_null(place.group->description)},
          {"rank", place.rank},
          {"global_rank", place.group->global_ranks[place.rank]},
          {"process", status != nullptr ? Json(status->process) : Json()}};
}

Json describe(const GroupStatus& group, const RankStatus& rank, const Rates& rates) {
  Json current = Json::array();
  for (const auto& [call, elapsed] : rank.current) {
    current.push_back({{"call", call}, {"seconds", elapsed.count()}});
  }
  Json waited = Json::array();
  for (const Timeout time : rank.waited_for) waited.push_back(time.count());
  return {{"rank", rank.rank},
          {"global_rank", group.global_ranks[rank.rank]},
          {"process", rank.process},
          {"stopped", rank.stopped},
          {"device", rank.device},
          {"current", current},
          {"waiting_for", rank.waiting_for},
          {"last_call", text_or_null(rank.last_call)},
          {"calls", rank.calls},
          {"calls_per_second", rates.calls_per_second},
          {"waited_seconds", waited},
          {"waited_share", rates.waited_for}};
}

Json describe(const Diagnosis& diagnosis) {
  Json json = {{"late", Json::array()}, {"deadlock", Json::array()}, {"groups", Json::array()}};
  for (const auto& [place, share] : diagnosis.late) {
    json["late"].push_back(describe(place));
    json["late"].back()["share"] = share;
  }
  for (const Place& place : diagnosis.deadlock) json["deadlock"].push_back(describe(place));
  for (std::size_t g = 0; g < diagnosis.rates.size(); ++g) {
    const GroupStatus& group = diagnosis.job->groups[g];
    Json ranks = Json::array();
    for (std::size_t r = 0; r < group.ranks.size(); ++r) {
      ranks.push_back(describe(group, group.ranks[r], diagnosis.rates[g][r]));
    }
    json["groups"].push_back({{"id", group.id},
                              {"name", group.name},
                              {"description", text_or_null(group.description)},
                              {"size", group.size},
                              {"ranks", ranks}});
  }
  return json;
}

}  // namespace

std::string to_json(const Report& report) { return dump(describe(report)); }

std::string to_json(std::span<const Report> cases) {
  Json json = header("symmem-bench-cases", kCasesVersion);
  for (const Report& report : cases) json["cases"].push_back(describe(report));
  return dump(json);
}

std::string to_json(const MoeReport& report) {
  const MoeRequest& request = report.request;
  Json json = header("symmem-bench-moe", kMoeVersion);
  json["ranks"] = report.setting.ranks;
  json["experts"] = request.experts;
  json["top_k"] = request.top_k;
  json["hidden"] = request.bench.hidden;
  json["dtype"] = to_string(request.bench.type);
  json["memory"] = request.bench.symmetric ? "symmetric" : "ordinary";
  json["routing"] = request.skewed ? "skewed" : "random";
  add_setting(json, report.setting);
  json["wrong"] = report.wrong();
  json["results"] = Json::array();
  for (const MoeRow& row : report.rows) json["results"].push_back(describe(row));
  return dump(json);
}

std::string to_json(const Findings& findings) {
  Json json = header("symmem-doctor", kDoctorVersion);
  json["machine"] = describe(findings.machine);
  json["tuning"] = value_or_null(findings.tuning_path);
  json["devices"] = Json::array();
  for (const DeviceFindings& device : findings.devices) {
    Json entry = describe(device.device, device.properties);
    entry["features"] = describe(device.features);
    entry["peer_access"] = describe(device.peers);
    entry["hardware"] = device.hardware;
    entry["tuned"] = Json::array();
    for (const Tuning& tuning : device.tuned) entry["tuned"].push_back(describe(tuning));
    json["devices"].push_back(entry);
  }
  json["links"] = Json::array();
  for (const LinkPair& pair : findings.links) {
    for (const Link& link : pair) json["links"].push_back(describe(link));
  }
  return dump(json);
}

std::string to_json_line(std::span<const CheckResult> checks) {
  Json json = Json::array();
  for (const CheckResult& check : checks) json.push_back(describe(check));
  return json.dump() + "\n";
}

std::string to_json(const Survey& survey) {
  Json json = header("symmem-tune", kTuneVersion);
  json.update(describe(survey.tuning));
  json["workload"] = survey.workload;
  for (const Curve* curve : survey.curves()) {
    for (const Point& point : curve->points) {
      json["results"].push_back(describe(*curve, point));
    }
  }
  return dump(json);
}

std::string to_json(const Frame& frame) {
  Json json = header("symmem-top", kTopVersion);
  json["interval_seconds"] = frame.interval.count();
  json["jobs"] = Json::array();
  for (const Diagnosis& job : frame.jobs) json["jobs"].push_back(describe(job));
  json["unreadable"] = Json::array();
  for (const auto& [process, reason] : frame.unreadable) {
    json["unreadable"].push_back({{"process", process}, {"reason", reason}});
  }
  return dump(json, /*ascii=*/true);
}

}  // namespace symmem::cli
