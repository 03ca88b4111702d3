#include "plan/thresholds.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include <symmem/arithmetic.hpp>
#include "base/concat.hpp"
#include "base/text.hpp"

namespace symmem::plan {
namespace {

struct Row {
  Topology topology;
  int up_to_ranks;
  Thresholds thresholds;
};

constexpr int kAny = std::numeric_limits<int>::max();

// On the host a staged two-shot takes no fewer steps than a direct one, so it is never preferred.
// On a shared GPU, packets go as far as they stay close to the bulk kernel on symmetric memory,
// since on ordinary memory that takes half as long again.
// The rows for NVSwitch, NVLink and PCIe come from a model of link bytes and crossings, and have
// not been measured. Direct NVLinks are taken to carry half of what a switch does, so what sends
// more bytes to save a crossing pays up to half the size. Between two ranks a one-shot sends no
// more. Those for host memory follow 2, 4 and 8 ranks on one GPU, which share one PCIe link.
constexpr std::array kTable{
    Row{Topology::host, 2, {2 * kKiB, 2 * kKiB, 4 * kKiB, 0}},
    Row{Topology::host, 8, {1 * kKiB, 1 * kKiB, 2 * kKiB, 0}},
    Row{Topology::host, kAny, {512, 512, 1 * kKiB, 0}},
    Row{Topology::shared_gpu, 2, {384 * kKiB, kUnlimited, 512 * kKiB, 1088 * kKiB}},
    Row{Topology::shared_gpu, 3, {256 * kKiB, 1 * kMiB, 512 * kKiB, 1088 * kKiB}},
    Row{Topology::shared_gpu, 4, {192 * kKiB, 1 * kMiB, 512 * kKiB, 1088 * kKiB}},
    Row{Topology::shared_gpu, 7, {128 * kKiB, 256 * kKiB, 128 * kKiB, 576 * kKiB}},
    Row{Topology::shared_gpu, 8, {64 * kKiB, 256 * kKiB, 128 * kKiB, 384 * kKiB}},
    Row{Topology::shared_gpu, kAny, {48 * kKiB, 256 * kKiB, 48 * kKiB, 192 * kKiB}},
    Row{Topology::nvswitch, 2, {64 * kKiB, kUnlimited, 256 * kKiB, 512 * kKiB}},
    Row{Topology::nvswitch, 4, {32 * kKiB, 384 * kKiB, 128 * kKiB, 512 * kKiB}},
    Row{Topology::nvswitch, 8, {16 * kKiB, 128 * kKiB, 64 * kKiB, 512 * kKiB}},
    Row{Topology::nvswitch, kAny, {4 * kKiB, 32 * kKiB, 16 * kKiB, 512 * kKiB}},
    Row{Topology::nvlink, 2, {64 * kKiB, kUnlimited, 128 * kKiB, 256 * kKiB}},
    Row{Topology::nvlink, 4, {16 * kKiB, 192 * kKiB, 64 * kKiB, 256 * kKiB}},
    Row{Topology::nvlink, kAny, {8 * kKiB, 64 * kKiB, 32 * kKiB, 256 * kKiB}},
    Row{Topology::pcie, 2, {32 * kKiB, 64 * kKiB, 256 * kKiB, 512 * kKiB}},
    Row{Topology::pcie, 4, {8 * kKiB, 16 * kKiB, 64 * kKiB, 512 * kKiB}},
    Row{Topology::pcie, kAny, {4 * kKiB, 16 * kKiB, 16 * kKiB, 512 * kKiB}},
    Row{Topology::host_memory, 2, {256 * kKiB, 64 * kKiB, 256 * kKiB, 1 * kMiB}},
    Row{Topology::host_memory, 4, {8 * kKiB, 16 * kKiB, 64 * kKiB, 96 * kKiB}},
    Row{Topology::host_memory, kAny, {2 * kKiB, 16 * kKiB, 16 * kKiB, 24 * kKiB}},
};

}  // namespace

Thresholds thresholds_for(Topology topology, int ranks, const Settings& settings) {
  const Topology link = topology == Topology::separate_gpus ? Topology::nvswitch : topology;
  const Thresholds& defaults = std::ranges::find_if(kTable, [&](const Row& row) {
                                 return row.topology == link && ranks <= row.up_to_ranks;
                               })->thresholds;
  auto values = defaults.values();
  if (const TuningEntry* entry = settings.tuned(topology, ranks)) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = entry->thresholds[i].value_or(values[i]);
    }
  }
  const auto [one_shot, one_shot_norm, one_shot_packets, sliced_packets] = values;
  return {.one_shot = settings.one_shot_limit.value_or(one_shot),
          .one_shot_norm = settings.one_shot_limit.value_or(one_shot_norm),
          .one_shot_packets = settings.packet_limit.value_or(one_shot_packets),
          .sliced_packets = settings.packet_limit.value_or(sliced_packets)};
}

std::string source_of_thresholds(Topology topology, int ranks, const Settings& settings) {
  std::string source = "built in";
  if (const TuningEntry* entry = settings.tuned(topology, ranks)) {
    source = concat("from ", printable(*settings.tuning_path), ":", entry->first_line);
  } else if (settings.tuning_path) {
    source += concat(", as ", printable(*settings.tuning_path), " has no ",
                     TuningKey{topology, ranks, settings.hardware});
  }
  if (settings.one_shot_limit) source += ", with SYMMEM_ONE_SHOT_LIMIT";
  if (settings.packet_limit) source += ", with SYMMEM_PACKET_LIMIT";
  return source;
}

}  // namespace symmem::plan
