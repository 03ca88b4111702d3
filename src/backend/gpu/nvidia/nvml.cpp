// Which NVLink fabric a GPU is on, and where its links lead. Only NVML knows. It comes with the
// driver, and its header need not come with the toolkit, so its declarations are here.

#include <array>
#include <cstdint>

#include "backend/gpu/driver/gpu.hpp"

namespace symmem::gpu {
namespace {

constexpr int kNvmlSuccess = 0;
constexpr int kNvmlEnabled = 1;         // `NVML_FEATURE_ENABLED`.
constexpr int kNvmlSwitch = 2;          // `NVML_NVLINK_DEVICE_TYPE_SWITCH`.
constexpr int kNvmlUnknownType = 0xFF;  // `NVML_NVLINK_DEVICE_TYPE_UNKNOWN`.

/// `nvmlGpuFabricInfo_v2_t`.
struct FabricInfo {
  static constexpr std::uint8_t kRegistered = 3;

  std::uint32_t version = sizeof(FabricInfo) | 2U << 24;
  std::array<std::uint8_t, 16> cluster = {};
  int status = 0;
  std::uint32_t clique = 0;
  std::uint8_t state = 0;
  std::uint32_t health = 0;
};
static_assert(sizeof(FabricInfo) == 36);

/// `nvmlPciInfo_t`.
struct PciInfo {
  std::array<char, 16> legacy_text = {};
  PciAddress address;
  std::uint32_t device_id = 0;
  std::uint32_t subsystem_id = 0;
  std::array<char, 32> text = {};
};
static_assert(sizeof(PciInfo) == 68);

/// NVML's handle of one GPU. Without NVML, every question fails.
class NvmlDevice {
 public:
  explicit NvmlDevice(Gpu& gpu) : driver_(gpu.driver()) {
    const std::string& uuid = gpu.properties().uuid;
    started_ = succeeds("nvmlInit_v2");
    if (started_ && !succeeds("nvmlDeviceGetHandleByUUID", uuid.c_str(), &handle_))
      handle_ = nullptr;
  }
  NvmlDevice(const NvmlDevice&) = delete;
  NvmlDevice& operator=(const NvmlDevice&) = delete;
  ~NvmlDevice() {
    if (started_) succeeds("nvmlShutdown");  // NVML counts its users.
  }

  template <class... Arguments>
  bool answers(const char* question, Arguments... arguments) const {
    return handle_ != nullptr && succeeds(question, handle_, arguments...);
  }

 private:
  template <class... Arguments>
  bool succeeds(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(driver_.find(name));
    return function != nullptr && function(arguments...) == kNvmlSuccess;
  }

  const Driver& driver_;
  bool started_ = false;
  void* handle_ = nullptr;
};

void follow_link(const NvmlDevice& device, unsigned link, PeerLinks& links) {
  int type = kNvmlUnknownType;
  PciInfo far_end;
  device.answers("nvmlDeviceGetNvLinkRemoteDeviceType", link, &type);
  const bool located = device.answers("nvmlDeviceGetNvLinkRemotePciInfo_v2", link, &far_end);
  // A virtual machine has no address for its host's switches, and NVML then gives all ones.
  const bool hidden = located && far_end.address.device > 31;
  if (type == kNvmlSwitch || (type == kNvmlUnknownType && hidden)) {
    links.reach_a_switch = true;
  } else if (located) {
    links.far_ends[links.direct++] = far_end.address;
  }
}

}  // namespace

backend::Clique Gpu::clique() {
  FabricInfo info;
  const bool known = NvmlDevice(*this).answers("nvmlDeviceGetGpuFabricInfoV", &info);
  if (!known || info.state != FabricInfo::kRegistered || info.status != kNvmlSuccess) return {};
  return {info.cluster, info.clique};
}

PeerLinks Gpu::find_peer_links() {
  PeerLinks links{.own = pci_address_from(properties().pci_address)};
  const NvmlDevice nvml(*this);
  bool answered = false;
  for (unsigned link = 0; link < PeerLinks::kMaxLinks; ++link) {
    int state = 0;
    if (!nvml.answers("nvmlDeviceGetNvLinkState", link, &state)) continue;
    answered = true;
    if (state == kNvmlEnabled) follow_link(nvml, link, links);
  }
  // A container may lack NVML. Multicast is the work of a switch, and so shows that there is one.
  if (!answered) links.reach_a_switch = probe(Feature::multicast).available;
  return links;
}

}  // namespace symmem::gpu
