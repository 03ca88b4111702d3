// Finding a device, by what people and other programs call it.
#include <array>
#include <charconv>
#include <limits>
#include <optional>
#include <string>

#include <symmem/device.hpp>
#include <symmem/text.hpp>

#include "backend/device.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "bootstrap/launcher.hpp"

namespace symmem {
namespace {

using PciAddress = std::array<unsigned, 4>;  // Domain, bus, device, function.

/// Takes `0000:3b:00.0`, `3B:00.0` and `nvidia-smi`'s `00000000:3B:00.0`.
std::optional<PciAddress> parse_pci_address(std::string_view text) {
  std::string normal = normalized(text);
  if (normal.find(':') == normal.rfind(':')) normal.insert(0, "0:");
  constexpr std::array kTerminators{':', ':', '.', '\0'};
  const char* at = normal.c_str();
  const char* end = at + normal.size();
  PciAddress address = {};
  for (std::size_t i = 0; i < address.size(); ++i) {
    const auto parsed = std::from_chars(at, end, address[i], 16);
    if (parsed.ec != std::errc{} || *parsed.ptr != kTerminators[i]) return std::nullopt;
    at = parsed.ptr + 1;
  }
  return at > end ? std::optional(address) : std::nullopt;
}

}  // namespace

Device Device::cpu() { return Device(backend::host_device()); }

Device Device::cuda(int ordinal) {
  require(ordinal >= 0, "cuda:", ordinal, " is not a device: ordinals start at 0");
  return Device(backend::cuda_device(ordinal));
}

int Device::count(DeviceKind kind) {
  return kind == DeviceKind::cpu ? 1 : backend::cuda_device_count();
}

Device Device::parse(std::string_view text) {
  const std::string name = normalized(text);
  if (name == "cpu" || name == "cpu:0") return cpu();

  const std::size_t colon = name.find(':');
  const std::string kind = name.substr(0, colon);
  const std::string number = colon == std::string::npos ? "0" : name.substr(colon + 1);
  require((kind == "cuda" || kind == "hip") && !number.empty() &&
              number.find_first_not_of("0123456789") == std::string::npos,
          in_quotes(text), " is not a device; use cpu, cuda or cuda:N",
          backend::has_hip() ? ", in which hip may stand for cuda" : "");
  if (kind == "hip" && !backend::has_hip()) {
    fail(ErrorCode::unsupported, in_quotes(text),
         " is an AMD GPU, but this build of symmem has no HIP back end (SYMMEM_HIP=OFF)");
  }
  if (colon == std::string::npos) {
    const int gpus = count(DeviceKind::cuda);
    return cuda(gpus == 0 ? 0 : bootstrap::Launch::detect().local_rank % gpus);
  }
  return cuda(static_cast<int>(parse_integer(number, 0, std::numeric_limits<int>::max())));
}

Device Device::from_pci_address(std::string_view address) {
  const std::optional<PciAddress> wanted = parse_pci_address(address);
  require(wanted.has_value(), in_quotes(address),
          " is not a PCI address; write it like 0000:3b:00.0");
  const int gpus = count(DeviceKind::cuda);
  for (int ordinal = 0; ordinal < gpus; ++ordinal) {
    if (parse_pci_address(cuda(ordinal).properties().pci_address) == wanted) return cuda(ordinal);
  }
  fail(ErrorCode::invalid_argument, "none of the ", gpus,
       " GPUs that this process can see has the PCI address ", in_quotes(address));
}

std::string to_string(Device device) {
  return device.kind() == DeviceKind::cpu ? "cpu" : concat("cuda:", device.ordinal());
}

}  // namespace symmem
