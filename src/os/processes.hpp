// Other processes, as /proc shows them. Any of them may end at any time.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string_view>
#include <vector>

#include "os/descriptor.hpp"

namespace symmem::os {

struct Process {
  pid_t id = 0;
  pid_t own_id = 0;  // What `getpid` gives there. It differs in a container.
  bool stopped = false;

  /// Opens each memory file with this label that the process has open, for reading.
  void for_each_memory_file(std::string_view label,
                            const std::function<void(const Descriptor&)>& visit) const;
};

/// The processes of this one's effective user, in the order of their ids. Root gets no others.
std::vector<Process> own_processes();

/// A process counts as its own descendant.
bool descends_from(pid_t process, pid_t ancestor);

}  // namespace symmem::os
