#pragma once

#include <sys/types.h>

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

namespace symmem::os {

/// This process, its parent, and so on. Each is read when it is first asked for.
class Ancestry {
 public:
  struct Process {
    pid_t id = 0;
    pid_t parent = 0;
    /// The environment that the process was started with: each `NAME=value` ends with a zero byte.
    /// Nothing if it cannot be read.
    std::optional<std::string> environment;

    /// Empty if it was started without this variable.
    [[nodiscard]] std::string_view variable(std::string_view name) const;
  };

  /// 0 is this process, and 1 its parent. Null beyond the last that is visible.
  const Process* at(std::size_t generation);

 private:
  std::deque<Process> known_;
};

}  // namespace symmem::os
