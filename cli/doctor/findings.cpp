#include "doctor/findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include <symmem/environment.hpp>
#include <symmem/error.hpp>
#include <symmem/text.hpp>

#include "run/environment.hpp"
#include "run/mps.hpp"

namespace symmem::cli {
namespace {

constexpr std::array kFeatures{
    std::pair{Feature::virtual_memory, "virtual_memory"},
    std::pair{Feature::descriptor_handles, "descriptor_handles"},
    std::pair{Feature::fabric_handles, "fabric_handles"},
    std::pair{Feature::legacy_ipc, "legacy_ipc"},
    std::pair{Feature::multicast, "multicast"},
    std::pair{Feature::rdma, "rdma"},
    std::pair{Feature::dma_buf, "dma_buf"},
    std::pair{Feature::managed_memory, "managed_memory"},
    std::pair{Feature::stream_ordered_memory, "stream_ordered_memory"},
    std::pair{Feature::host_registration, "host_registration"},
    std::pair{Feature::mps, "mps_client"},
};

/// An error is an answer too: a broken machine is when the rest of the report is needed most.
Finding ask(std::string name, const std::function<Support()>& question) {
  try {
    return {name, question()};
  } catch (const Error& error) {
    return {std::move(name), {.reason = error.what()}};
  }
}

Finding attempt(std::string name, const std::function<void()>& action) {
  return ask(std::move(name), [&] {
    action();
    return Support{.available = true, .reason = {}};
  });
}

DeviceFindings examine_device(Device device, const std::vector<TuningKey>& entries) {
  DeviceFindings findings{
      .device = to_string(device), .properties = device.properties(), .features = {}, .peers = {}};
  findings.hardware = hardware_name(device.kind(), findings.properties);
  for (const TuningKey& key : entries) {
    if (key.hardware == findings.hardware) findings.tuned.push_back(tuning_for(key));
  }
  for (const auto& [feature, name] : kFeatures) {
    findings.features.push_back(ask(name, [&, asked = feature] { return device.supports(asked); }));
  }
  if (device.kind() == DeviceKind::cpu) return findings;

  for (int peer = 0; peer < Device::count(DeviceKind::cuda); ++peer) {
    if (peer == device.ordinal()) continue;
    findings.peers.push_back(
        ask(fmt::format("cuda:{}", peer), [&] { return device.can_access(Device::cuda(peer)); }));
  }
  return findings;
}

std::string line(std::string name, std::string_view value) {
  std::ranges::replace(name, '_', ' ');
  return value.empty() ? "" : fmt::format("  {:<24}{}\n", name, value);
}

std::string lines(const std::vector<Finding>& findings, const std::string& prefix = {}) {
  std::string text;
  for (const auto& [name, support] : findings) {
    text += line(prefix + name, support ? "yes" : "no: " + support.reason);
  }
  return text;
}

std::string tuning_lines(const DeviceFindings& device, const std::optional<std::string>& path) {
  std::string text = line("name in tuning tables", device.hardware);
  for (const auto& [key, thresholds, source] : device.tuned) {
    text += line(fmt::format("{}, {} ranks", to_string(key.topology), key.ranks),
                 fmt::format("{} ({})", to_string(thresholds), source));
  }
  if (!device.tuned.empty()) return text + line("other groups", "built-in thresholds");
  return text + line("thresholds", path ? "built in: the table has nothing for this hardware"
                                        : "built in: SYMMEM_TUNING is not set");
}

}  // namespace

Findings examine(const std::optional<LinkRequest>& links) {
  Findings findings;
  if (links) findings.links = survey_links(*links);  // It forks, so it precedes the driver.
  if (std::string path = variable_or("SYMMEM_TUNING"); !path.empty())
    findings.tuning_path = std::move(path);
  std::vector<TuningKey> entries;
  findings.machine.push_back(attempt("valid_settings", [&] {
    default_group_options();
    if (findings.tuning_path) entries = TuningTable::read(*findings.tuning_path).keys();
  }));
  findings.machine.push_back(
      attempt("cpu", [&] { findings.devices.push_back(examine_device(Device::cpu(), entries)); }));
  // With no GPU, asking for the first gives the reason.
  for (int ordinal = 0; ordinal < std::max(Device::count(DeviceKind::cuda), 1); ++ordinal) {
    findings.machine.push_back(attempt(fmt::format("cuda:{}", ordinal), [&] {
      findings.devices.push_back(examine_device(Device::cuda(ordinal), entries));
    }));
  }
  findings.machine.push_back(ask("can_start_mps", can_start_mps));
  return findings;
}

std::string format_findings(const Findings& findings) {
  std::string text = fmt::format("symmem {}\n{}", SYMMEM_VERSION, lines(findings.machine));
  text += line("tuning table", printable(findings.tuning_path.value_or("")));
  // With a setting that is not valid, no group forms.
  const bool valid = findings.machine.front().support.available;
  for (const DeviceFindings& device : findings.devices) {
    const DeviceProperties& properties = device.properties;
    const bool cpu = device.device == "cpu";
    const double gibibytes = static_cast<double>(properties.memory_bytes) / (1 << 30);
    text += fmt::format("\n{}: {}\n", device.device, properties.name);
    text += line(cpu ? "simd" : "architecture", properties.architecture);
    text += line(cpu ? "processors" : "multiprocessors", std::to_string(properties.processors));
    text += line("memory", fmt::format("{:.1f} GiB", gibibytes));
    text += line("uuid", properties.uuid) + line("pci address", properties.pci_address);
    text += lines(device.features) + lines(device.peers, "peer access to ");
    if (valid) text += tuning_lines(device, findings.tuning_path);
  }
  return text + format_links(findings.links);
}

}  // namespace symmem::cli
