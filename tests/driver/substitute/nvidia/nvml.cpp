// The part of NVML that tells a GPU's fabric and links. As in a container, it shows a process only
// its own GPUs.

#include <gtest/gtest.h>

#include <string>

#include "driver/substitute/nvidia/calls.hpp"

namespace symmem::substitute {
namespace {

// From nvml.h.
enum Return {
  success = 0,
  uninitialized = 1,
  invalid_argument = 2,
  not_supported = 3,
  not_found = 6,
  version_mismatch = 25
};
enum DeviceType { gpu_type = 0, switch_type = 2, unknown_type = 0xFF };
struct PciInfo {
  char bus_id_legacy[16];
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned pci_device_id;
  unsigned pci_subsystem_id;
  char bus_id[32];
};
constexpr unsigned kFabricInfoV2 = 0x0200'0024;
struct FabricInfoV2 {
  unsigned version;
  unsigned char cluster_uuid[16];
  Return status;
  unsigned clique_id;
  unsigned char state;
  unsigned health_mask;
};

Return init() {
  const std::scoped_lock lock(state_mutex());
  ++state().nvml_users;
  return success;
}

Return shutdown() {
  const std::scoped_lock lock(state_mutex());
  EXPECT_GT(state().nvml_users--, 0);
  return success;
}

/// A GPU's handle points at its number, in the plan of this process.
Return handle_by_uuid(const char* uuid, const int** gpu) {
  const std::scoped_lock lock(state_mutex());
  if (state().nvml_users == 0) return uninitialized;
  const std::string text = uuid;
  if (!text.starts_with("GPU-") || text.size() != 40) return not_found;
  const int ordinal = ordinal_of(std::stoi(text.substr(38), nullptr, 16));
  if (ordinal < 0) return not_found;
  *gpu = &state().processes[this_process()].gpus[ordinal];
  return success;
}

Return fabric_info(const int* /*gpu*/, FabricInfoV2* info) {
  if (info->version != kFabricInfoV2) return version_mismatch;
  const ProcessPlan& plan = state().processes[this_process()];
  *info = {kFabricInfoV2, {}, success, static_cast<unsigned>(plan.clique), 3, 0};
  info->cluster_uuid[15] = static_cast<unsigned char>(plan.cluster);
  return success;
}

/// A GPU has 12 links, as an A100 does, and the first is always down.
Return link_state(const int* /*gpu*/, unsigned link, int* active) {
  const Wiring wiring = state().hardware.wiring;
  if (wiring == Wiring::none) return not_supported;
  if (link >= 12) return invalid_argument;
  *active = link != 0 && wiring != Wiring::down ? 1 : 0;
  return success;
}

Return remote_type(const int* /*gpu*/, unsigned /*link*/, DeviceType* type) {
  switch (state().hardware.wiring) {
    case Wiring::hidden_switches: *type = unknown_type; break;
    case Wiring::mesh:
    case Wiring::bridges: *type = gpu_type; break;
    default: *type = switch_type; break;
  }
  return success;
}

Return remote_address(const int* gpu, unsigned link, PciInfo* far_end) {
  const auto bus_of = [&](unsigned step) {
    return kFirstBus + (static_cast<unsigned>(*gpu) ^ step);
  };
  switch (state().hardware.wiring) {
    case Wiring::hidden_switches: *far_end = {{}, ~0U, 0xFF, 0xFF, 0, 0, {}}; break;
    case Wiring::mesh: *far_end = {{}, 0, bus_of(1 + link % 3), 0, 0, 0, {}}; break;
    case Wiring::bridges: *far_end = {{}, 0, bus_of(1), 0, 0, 0, {}}; break;
    default: *far_end = {{}, 0, 5 + link % 4, 0, 0, 0, {}}; break;
  }
  return success;
}

}  // namespace

void* lookup_in_nvml(std::string_view name) {
  static const std::map<std::string_view, void*> table{
      {"nvmlInit_v2", reinterpret_cast<void*>(&init)},
      {"nvmlShutdown", reinterpret_cast<void*>(&shutdown)},
      {"nvmlDeviceGetHandleByUUID", reinterpret_cast<void*>(&handle_by_uuid)},
      {"nvmlDeviceGetNvLinkState", reinterpret_cast<void*>(&link_state)},
      {"nvmlDeviceGetNvLinkRemoteDeviceType", reinterpret_cast<void*>(&remote_type)},
      {"nvmlDeviceGetNvLinkRemotePciInfo_v2", reinterpret_cast<void*>(&remote_address)},
      {"nvmlDeviceGetGpuFabricInfoV", reinterpret_cast<void*>(&fabric_info)}};
  const std::scoped_lock lock(state_mutex());
  return state().hardware.nvml ? table.at(name) : nullptr;
}

}  // namespace symmem::substitute
