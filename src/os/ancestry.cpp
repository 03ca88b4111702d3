#include "os/ancestry.hpp"

#include <unistd.h>

#include "base/concat.hpp"
#include "os/kernel_file.hpp"

namespace symmem::os {
namespace {

/// Returns 0 if the process has no visible parent.
pid_t parent_of(const std::string& folder) {
  const std::string status = read_kernel_file(folder + "/status").value_or("");
  return static_cast<pid_t>(number(status, "PPid:").value_or(0));
}

}  // namespace

std::string_view Ancestry::Process::variable(std::string_view name) const {
  if (!environment) return {};
  for (const std::string_view entry : pieces(*environment, '\0')) {
    if (entry.starts_with(name) && entry.substr(name.size()).starts_with('=')) {
      return entry.substr(name.size() + 1);
    }
  }
  return {};
}

const Ancestry::Process* Ancestry::at(std::size_t generation) {
  while (known_.size() <= generation) {
    if (!known_.empty() && known_.back().parent == 0) return nullptr;
    const pid_t id = known_.empty() ? ::getpid() : known_.back().parent;
    const std::string folder = known_.empty() ? "/proc/self" : concat("/proc/", id);
    known_.push_back({id, parent_of(folder), read_kernel_file(folder + "/environ")});
  }
  return &known_[generation];
}

}  // namespace symmem::os
