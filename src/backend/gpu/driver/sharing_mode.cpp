#include "backend/gpu/driver/sharing_mode.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <string>

#include "backend/gpu/driver/driver_resources.hpp"
#include "backend/gpu/driver/multicast.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"

namespace symmem::gpu {
namespace {

using Reason = std::array<char, 240>;  // Empty where there is no obstacle.

Reason obstacle(Gpu& gpu, Feature feature, bool enabled, const char* setting) {
  Reason reason{};
  const std::string text = enabled ? gpu.probe(feature).reason : concat(setting, " is off");
  text.copy(reason.data(), reason.size() - 1);
  return reason;
}

bool is_clear(const Reason& reason) { return reason.front() == '\0'; }

struct Capabilities {
  RankLocation location;
  std::size_t granularity;
  Reason no_virtual_memory;
  Reason no_fabric;
  Reason no_multicast;
};

Capabilities find_capabilities(Gpu& gpu, const Settings& settings) {
  gpu.prepare();
  const auto scope = gpu.enter();
  Capabilities mine{{gpu.process().id(), gpu.uuid()}, 1, {}, {}, {}};
  mine.no_virtual_memory =
      obstacle(gpu, Feature::virtual_memory, settings.virtual_memory, "SYMMEM_VMM");
  if (is_clear(mine.no_virtual_memory)) {
    mine.no_virtual_memory = obstacle(gpu, Feature::descriptor_handles, true, "");
  }
  if (!is_clear(mine.no_virtual_memory)) {
    mine.no_fabric = mine.no_multicast = mine.no_virtual_memory;
    return mine;
  }
  mine.granularity = memory_granularity(gpu);
  mine.no_fabric = obstacle(gpu, Feature::fabric_handles, settings.fabric, "SYMMEM_FABRIC");
  mine.no_multicast = obstacle(gpu, Feature::multicast, settings.multicast, "SYMMEM_MULTICAST");
  return mine;
}

/// The reason of the lowest rank that has one, or an empty string.
std::string first_obstacle(const std::vector<Capabilities>& all, Reason Capabilities::* which) {
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    const Reason& reason = all[rank].*which;
    if (is_clear(reason)) continue;
    return concat("on rank ", rank, ", ",
                  std::string_view(reason.data(), ::strnlen(reason.data(), reason.size())));
  }
  return {};
}

std::string obstacle_to_multicast(const std::vector<Capabilities>& all) {
  if (all.size() == 1) return "the group has one rank";
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    for (std::size_t other = 0; other < rank; ++other) {
      if (!all[rank].location.shares_gpu_with(all[other].location)) continue;
      return concat("ranks ", other, " and ", rank, " share a GPU");
    }
  }
  return first_obstacle(all, &Capabilities::no_multicast);
}

}  // namespace

bool RankLocation::shares_gpu_with(const RankLocation& other) const {
  return std::memcmp(&gpu, &other.gpu, sizeof gpu) == 0;
}

bool SharingMode::has_one_gpu() const {
  return std::ranges::all_of(
      locations, [&](const RankLocation& one) { return one.shares_gpu_with(locations.front()); });
}

SharingMode agree_on_sharing_mode(Gpu& gpu, bootstrap::Team& team, const Settings& settings) {
  const auto all =
      team.gather_values("describe GPUs", [&] { return find_capabilities(gpu, settings); });
  const std::string no_virtual_memory = first_obstacle(all, &Capabilities::no_virtual_memory);
  const std::string no_fabric = first_obstacle(all, &Capabilities::no_fabric);
  std::string no_multicast = obstacle_to_multicast(all);

  SharingMode mode;
  mode.spans_machines = team.spans_machines();
  if (no_fabric.empty()) mode.path = Path::fabric;
  if (!no_virtual_memory.empty()) mode.path = Path::legacy_ipc;
  for (const Capabilities& capabilities : all) {
    mode.locations.push_back(capabilities.location);
    mode.granularity = std::lcm(mode.granularity, capabilities.granularity);
  }
  if (mode.spans_machines && mode.path != Path::fabric) {
    fail(ErrorCode::unsupported, "a group that spans machines needs fabric handles, but ",
         no_fabric);
  }

  const auto granularities = team.gather_values("ask about multicast", [&] {
    return no_multicast.empty() ? find_multicast_granularity(gpu, mode) : 0;
  });
  mode.multicast_granularity =
      std::accumulate(granularities.begin(), granularities.end(), mode.granularity,
                      std::lcm<std::size_t, std::size_t>);
  mode.multicast = mode.multicast_granularity != 0;
  if (!mode.multicast && no_multicast.empty()) no_multicast = "cuMulticastGetGranularity failed";

  if (team.rank() == 0) {
    log(settings, LogLevel::setup, "GPU memory is shared by ", mode.path,
        no_fabric.empty() ? "" : concat(" (", no_fabric, ")"), "; multicast is ",
        mode.multicast ? "on" : concat("off (", no_multicast, ")"));
  }
  return mode;
}

}  // namespace symmem::gpu
