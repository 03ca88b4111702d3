#include "tune/trials.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/fail.hpp"
#include "bench/binding.hpp"
#include "bench/measure.hpp"
#include "bench/operations.hpp"
#include "bench/placement.hpp"
#include "run/process.hpp"

namespace symmem::cli {
namespace {

constexpr const char* kPacketLimit = "SYMMEM_PACKET_LIMIT";
constexpr const char* kTuningTable = "SYMMEM_TUNING";

void set_variable(const char* name, const std::string& value) {
  check(::setenv(name, value.c_str(), 1), name);
}

/// Many short turns resist a slow spell better than a few long ones.
void apply_defaults(TuneRequest& request, bool on_gpu) {
  Request& bench = request.bench;
  bench.type = request.type.value_or(on_gpu ? DataType::bfloat16 : DataType::float32);
  if (bench.sizes.empty()) bench.sizes = parse_sizes(on_gpu ? "1K:16M" : "64:1M");
  std::ranges::sort(bench.sizes);
  bench.host_seconds = 0.008;
  if (on_gpu) {
    bench.calls = 32;
    bench.samples = bench.samples.value_or(5);
  }
}

std::string describe_workload(const Request& bench, bool on_gpu) {
  std::string text = concat(bench.type, bench.symmetric ? ", symmetric" : ", ordinary", " memory, ",
                            bench.in_place ? "in place" : "out of place");
  if (on_gpu) {
    text += concat(", at most ", bench.group.max_blocks.value_or(Settings::read().max_blocks),
                   " blocks");
  }
  return text;
}

Algorithm algorithm_of(Way way) {
  if (way == Way::automatic) return Algorithm::automatic;
  return way <= Way::one_shot_bulk ? Algorithm::one_shot : Algorithm::two_shot;
}

}  // namespace

Trials::Trials(const TuneRequest& request)
    : request_(request),
      device_(Device::cpu()),
      packet_limit_(environment_variable(kPacketLimit).value_or("")) {
  (void)Settings::read();  // The user's limit is checked before it is put aside.
  // Both are set before there are other threads, which adding a variable could upset.
  set_variable(kTuningTable, "");
  set_variable(kPacketLimit, "0");

  device_ = device_for(request.bench);
  device_.select();
  const bool on_gpu = device_.kind() != DeviceKind::cpu;
  apply_defaults(request_, on_gpu);
  join();
  set_variable(kPacketLimit, "1T");
  join();
  key_ = identify();
  if (!on_gpu && request_.bench.bind) bind_to_processor(rank(), key_.ranks);
}

void Trials::join() {
  testbeds_.emplace_back(std::span(&request_.bench, 1),
                         Group::from_environment(device_, request_.bench.group));
}

Testbed& Trials::testbed_for(Way way) {
  if (way == Way::automatic) return testbeds_[2];
  return testbeds_[way == Way::one_shot_packets || way == Way::two_shot_packets ? 1 : 0];
}

TuningKey Trials::identify() {
  Testbed& testbed = testbeds_.front();
  TuningKey key{Topology::host, testbed.group().size(),
                hardware_name(device_.kind(), device_.properties())};
  if (!testbed.on_gpu()) return key;

  require(count_distinct(testbed, key.hardware) == 1,
          "the ranks have GPUs of different models, and an entry is for one");
  key.topology = ranks_share_a_gpu(testbed) ? Topology::shared_gpu : Topology::separate_gpus;
  const Support mps = device_.supports(Feature::mps);
  if (key.topology == Topology::shared_gpu && !mps) {
    fail(ErrorCode::unsupported, "ranks share a GPU without MPS, so their times would be those of ",
         "time slices: ", mps.reason);
  }
  return key;
}

Curve Trials::prepare(std::string_view operation, bool has_packets) {
  std::vector ways{Way::one_shot_bulk, Way::two_shot_bulk};
  if (has_packets) ways.insert(ways.end(), {Way::one_shot_packets, Way::two_shot_packets});
  if (testbeds_.size() > 2) ways.push_back(Way::automatic);

  Curve curve{operation};
  const std::size_t width = size_of(request_.bench.type);
  for (const std::size_t size : request_.bench.sizes) {
    Point point{};
    for (Testbed& testbed : testbeds_) {
      const auto uses = [&](Way way) { return &testbed_for(way) == &testbed; };
      if (std::ranges::none_of(ways, uses)) continue;
      const Workload workload = parse_operation(operation).prepare(testbed, size / width);
      point.bytes = workload.count * width;
      workloads_[{operation, point.bytes, &testbed}] = workload;
    }
    for (const Way way : ways) point.ways[way] = {};
    // Sizes are rounded down to whole elements or rows, and two may come to the same.
    if (curve.points.empty() || curve.points.back().bytes != point.bytes) {
      curve.points.push_back(point);
    }
  }
  return curve;
}

void Trials::run_round(Curve& curve, int round) {
  for (Point& point : curve.points) {
    for (std::size_t turn = 0; turn < point.ways.size(); ++turn) {  // Each round starts further on.
      auto& [way, times] = *std::next(point.ways.begin(), (turn + round) % point.ways.size());
      Testbed& testbed = testbed_for(way);
      const Workload& workload = workloads_.at({curve.operation, point.bytes, &testbed});
      const Measurement result = measure(testbed, workload, algorithm_of(way));
      if (result.wrong != 0) {
        fail(ErrorCode::system, curve.operation, " of ", point.bytes, " bytes, ", way, ", gave ",
             result.wrong, " wrong values");
      }
      times.rounds.push_back(result.seconds[result.seconds.size() / 2]);
      const auto added =
          times.samples.insert(times.samples.end(), result.seconds.begin(), result.seconds.end());
      std::ranges::inplace_merge(times.samples, added);
    }
  }
}

Survey Trials::survey() {
  const bool on_gpu = testbeds_.front().on_gpu();
  Survey survey{.key = key_,
                .workload = describe_workload(request_.bench, on_gpu),
                .all_reduce = prepare("all-reduce", /*has_packets=*/true),
                .norm = prepare("all-reduce-rms-norm", /*has_packets=*/!on_gpu)};
  for (int round = 0; round < request_.rounds; ++round) {
    run_round(survey.all_reduce, round);
    run_round(survey.norm, round);
  }
  return survey;
}

Survey Trials::verify(const std::optional<std::string>& table) {
  set_variable(kTuningTable, table.value_or(""));
  set_variable(kPacketLimit, packet_limit_);
  join();
  Settings settings = Settings::read();
  settings.load_tuning(key_.hardware);

  Survey result = survey();
  result.thresholds = plan::thresholds_for(key_.topology, key_.ranks, settings);
  result.source = plan::source_of_thresholds(key_.topology, key_.ranks, settings);
  return result;
}

void Trials::meet() {
  testbeds_.front().barrier();
  testbeds_.front().synchronize();
}

}  // namespace symmem::cli
