#include "os/memory_limits.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>
#include <utility>

#include <symmem/arithmetic.hpp>
#include "os/kernel_file.hpp"
#include "os/system_call.hpp"

namespace symmem::os {
namespace {

std::string text_of(const std::string& path) { return read_kernel_file(path).value_or(""); }

bool lists_memory(std::string_view controllers) {
  return std::ranges::count(pieces(controllers, ','), "memory") > 0;
}

/// /proc/self/mountinfo writes blanks and backslashes in a path as three octal digits: `\040`.
std::string unescaped(std::string_view path) {
  std::string plain;
  for (std::size_t at = 0; at < path.size(); ++at) {
    char character = path[at];
    if (character == '\\' && at + 3 < path.size()) {
      std::from_chars(path.data() + at + 1, path.data() + at + 4, character, 8);
      at += 3;
    }
    plain += character;
  }
  return plain;
}

struct CgroupPath {
  bool version_1 = false;
  std::string path;  // From the root of the hierarchy.
};

/// Lines are `id:controllers:path`. Where both versions are in use, v1 has the controllers it
/// lists.
CgroupPath find_own_cgroup(std::string_view cgroups) {
  CgroupPath own;
  for (std::string_view line : pieces(cgroups, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    const std::string path(line.substr(line.find(':') + 1));
    if (lists_memory(controllers)) return {true, path};
    if (controllers.empty()) own.path = path;
  }
  return own;
}

/// The folders of the process's cgroup and of its ancestors, innermost first, as far as they are
/// mounted. Lines are `id parent device subtree mount-point ... - type source options`.
std::vector<std::string> find_folders(const CgroupPath& own, std::string_view mounts) {
  const std::vector<std::string_view> path = pieces(own.path, '/');
  std::vector<std::string> longest;
  for (const std::string_view line : pieces(mounts, '\n')) {
    const bool fits = own.version_1 ? line.find(" - cgroup ") != std::string_view::npos &&
                                          lists_memory(line.substr(line.rfind(' ') + 1))
                                    : line.find(" - cgroup2 ") != std::string_view::npos;
    if (!fits) continue;
    const std::vector<std::string_view> columns = pieces(line, ' ');
    const std::string subtree = unescaped(columns.at(3));
    const std::vector<std::string_view> above = pieces(subtree, '/');
    const auto [unmatched, below] = std::ranges::mismatch(above, path);
    if (unmatched != above.end() || std::count(below, path.end(), "..") > 0) continue;

    std::vector folders{unescaped(columns.at(4))};
    for (auto name = below; name != path.end(); ++name) {
      folders.push_back(folders.back() + '/' + std::string(*name));
    }
    if (folders.size() > longest.size()) longest.assign(folders.rbegin(), folders.rend());
  }
  return longest;
}

/// A v1 cgroup also reports the limits above it, even those that a container's mount hides, and
/// only if they bind it.
std::optional<std::size_t> limit_of(const std::string& folder, bool version_1) {
  if (!version_1) return number(text_of(folder + "/memory.max"));
  const auto inherited = number(text_of(folder + "/memory.stat"), "hierarchical_memory_limit ");
  return inherited ? inherited : number(text_of(folder + "/memory.limit_in_bytes"));
}

std::uint64_t inode_of(const std::string& path) {
  struct stat status = {};
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace

MemoryLimits::MemoryLimits(std::string root) : root_(std::move(root)) {
  const auto machine =
      static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  tightest_ = {machine, 0};
  const CgroupPath own = find_own_cgroup(text_of(root_ + "/proc/self/cgroup"));
  version_1_ = own.version_1;
  const std::vector<std::string> folders =
      find_folders(own, text_of(root_ + "/proc/self/mountinfo"));
  for (const std::string& mounted : folders) {
    const std::string folder = root_ + mounted;
    const std::size_t limit = limit_of(folder, version_1_).value_or(machine);
    if (limit >= machine) continue;
    // An old v1 cgroup can be set to leave its children out.
    const bool ancestor = mounted != folders.front();
    if (version_1_ && ancestor && number(text_of(folder + "/memory.use_hierarchy")) == 0U) break;
    cgroups_.push_back({folder, limit});
    // Of equal limits the outer one counts, since more processes share it.
    if (limit <= tightest_.bytes) tightest_ = {limit, inode_of(folder)};
  }
}

std::size_t MemoryLimits::available() const {
  const std::optional<std::size_t> free = number(text_of(root_ + "/proc/meminfo"), "MemAvailable:");
  if (!free) fail_to("read /proc/meminfo");
  std::size_t least = *free * kKiB;
  for (const Cgroup& cgroup : cgroups_) {
    least = std::min(least, cgroup.limit - std::min(cgroup.limit, unreclaimable(cgroup)));
  }
  return least;
}

/// What the cgroup and those below it use, less the file cache.
std::size_t MemoryLimits::unreclaimable(const Cgroup& cgroup) const {
  const char* usage = version_1_ ? "/memory.usage_in_bytes" : "/memory.current";
  const std::size_t used = number(text_of(cgroup.folder + usage)).value_or(0);
  const std::string kinds = text_of(cgroup.folder + "/memory.stat");
  const std::string prefix = version_1_ ? "total_" : "";
  const std::size_t cache = number(kinds, prefix + "active_file ").value_or(0) +
                            number(kinds, prefix + "inactive_file ").value_or(0);
  return used - std::min(used, cache);
}

}  // namespace symmem::os
