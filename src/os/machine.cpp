#include "os/machine.hpp"

#include <sched.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <symmem/arithmetic.hpp>
#include "os/kernel_file.hpp"
#include "os/memory_limits.hpp"
#include "os/system_call.hpp"

namespace symmem::os {

Token random_token() {
  Token token;
  if (uninterrupted([&] { return ::getrandom(token.data(), sizeof token, 0); }) < 0) {
    fail_to("get random bytes");
  }
  return token;
}

std::string boot_id() {
  const std::string text = read_kernel_file("/proc/sys/kernel/random/boot_id").value_or("");
  if (text.empty()) fail_to("read the machine's boot id");
  return text.substr(0, text.find('\n'));
}

Locality Locality::here() {
  Locality locality;
  boot_id().copy(locality.boot.data(), locality.boot.size());
  struct stat status = {};
  if (::stat("/proc/thread-self/ns/net", &status) != 0) fail_to("identify the network namespace");
  locality.network_namespace = status.st_ino;
  return locality;
}

ProcessName ProcessName::here() {
  ProcessName name{.id = ::getpid()};
  if (::gethostname(name.host.data(), name.host.size() - 1) != 0) fail_to("read the host's name");
  return name;
}

std::optional<std::string> processor_fact(std::string_view key) {
  const std::string text = read_kernel_file("/proc/cpuinfo", 8 * kKiB).value_or("");
  return std::optional<std::string>(field(text, key));
}

int usable_processors() {
  cpu_set_t set;
  if (::sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
  return static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));  // More CPUs than the set holds.
}

std::size_t total_memory() { return MemoryLimits().tightest().bytes; }

}  // namespace symmem::os
