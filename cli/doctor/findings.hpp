#pragma once

#include <optional>
#include <string>
#include <vector>

#include <symmem/device.hpp>
#include <symmem/tuning.hpp>

#include "doctor/links.hpp"

namespace symmem::cli {

/// A yes, or a no with its reason.
struct Finding {
  std::string name;
  Support support;
};

struct DeviceFindings {
  std::string device;
  DeviceProperties properties;
  std::vector<Finding> features;
  std::vector<Finding> peers;      ///< Whether it can address each other GPU.
  std::string hardware = {};       ///< Its name in a tuning table.
  std::vector<Tuning> tuned = {};  ///< Of the groups that the table has an entry for.
};

struct Findings {
  std::vector<Finding> machine;
  std::optional<std::string> tuning_path;
  std::vector<DeviceFindings> devices;
  std::vector<LinkPair> links;
};

/// What works on this machine, and why the rest does not. Without `links` it moves no data.
Findings examine(const std::optional<LinkRequest>& links);

std::string format_findings(const Findings& findings);

}  // namespace symmem::cli
