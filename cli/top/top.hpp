#pragma once

#include <optional>
#include <vector>

#include <symmem/jobs.hpp>

#include "top/diagnosis.hpp"

namespace symmem::cli {

struct TopRequest {
  std::optional<int> process;
  Timeout interval = std::chrono::seconds(1);
  bool once = false;
  bool json = false;
};

/// What `top` shows at one time.
struct Frame {
  Timeout interval;  // As measured.
  std::vector<Diagnosis> jobs;
  std::vector<UnreadableProcess> unreadable;
};

/// Refreshes a terminal until it is interrupted. Anything else gets one frame.
int top(const TopRequest& request);

}  // namespace symmem::cli
