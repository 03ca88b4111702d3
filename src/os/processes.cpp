#include "os/processes.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>

#include "base/concat.hpp"
#include "os/kernel_file.hpp"
#include "os/system_call.hpp"

namespace symmem::os {
namespace {

/// The entries of a folder whose names are numbers, in order. Nothing if it cannot be read.
std::optional<std::vector<int>> numbered_entries(const std::string& folder) {
  const auto close = [](DIR* directory) { ::closedir(directory); };
  const std::unique_ptr<DIR, decltype(close)> directory(::opendir(folder.c_str()), close);
  if (!directory) return std::nullopt;
  std::vector<int> numbers;
  while (const dirent* entry = ::readdir(directory.get())) {
    if (const auto value = number(entry->d_name)) numbers.push_back(static_cast<int>(*value));
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::string status_of(pid_t process) {
  return read_kernel_file(concat("/proc/", process, "/status")).value_or("");
}

/// A line of /proc/PID/status can have several values.
std::vector<std::string_view> values_of(std::string_view status, std::string_view key) {
  return pieces(field(status, key).value_or(""), '\t');
}

bool links_to(const std::string& link, std::string_view target) {
  std::array<char, 128> text{};
  return ::readlink(link.c_str(), text.data(), text.size() - 1) > 0 && text.data() == target;
}

}  // namespace

bool descends_from(pid_t process, pid_t ancestor) {
  while (process != ancestor && process != 0) {
    process = static_cast<pid_t>(number(status_of(process), "PPid:").value_or(0));
  }
  return process == ancestor;
}

void Process::for_each_memory_file(std::string_view label,
                                   const std::function<void(const Descriptor&)>& visit) const {
  const std::string folder = concat("/proc/", id, "/fd/");
  const std::string target = concat("/memfd:", label, " (deleted)");
  for (const int entry : numbered_entries(folder).value_or(std::vector<int>())) {
    const std::string link = concat(folder, entry);
    if (!links_to(link, target)) continue;
    // By now the number may stand for a pipe or a device, which opening would disturb.
    const Descriptor pinned(::open(link.c_str(), O_PATH | O_CLOEXEC));
    const std::string own_link = concat("/proc/self/fd/", pinned.get());
    if (pinned && !links_to(own_link, target)) continue;
    const Descriptor file(pinned ? ::open(own_link.c_str(), O_RDONLY | O_CLOEXEC) : -1);
    if (file) {
      visit(file);
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
      fail_to("open another process's shared memory");
    }
  }
}

std::vector<Process> own_processes() {
  const std::optional<std::vector<int>> ids = numbered_entries("/proc");
  if (!ids) fail_to("list /proc");
  std::vector<Process> processes;
  for (const int id : *ids) {
    const std::string status = status_of(id);
    const std::vector<std::string_view> users = values_of(status, "Uid:");  // Real, effective...
    if (users.size() < 2 || number(users[1]) != ::geteuid()) continue;
    const std::vector<std::string_view> nested = values_of(status, "NSpid:");  // Innermost last.
    const std::string_view state = field(status, "State:").value_or("");
    processes.push_back(
        {.id = id,
         .own_id = nested.empty() ? id : static_cast<pid_t>(number(nested.back()).value_or(0)),
         .stopped = state.starts_with('T') || state.starts_with('t')});
  }
  return processes;
}

}  // namespace symmem::os
