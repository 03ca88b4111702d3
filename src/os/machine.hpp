// Facts about the machine that this process runs on.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace symmem::os {

/// 128 random bits. Unlike a counter's values, tokens also differ between a forked child and its
/// parent.
using Token = std::array<std::uint64_t, 2>;

Token random_token();

std::string boot_id();

/// Processes with equal localities reach each other's abstract sockets.
struct Locality {
  std::array<char, 40> boot = {};
  std::uint64_t network_namespace = 0;

  static Locality here();

  friend bool operator==(const Locality&, const Locality&) = default;
};

/// Where a person finds a process: its id and its host's name, as the process itself sees them.
struct ProcessName {
  int id = 0;
  std::array<char, 68> host = {};  // Ends with a zero.

  static ProcessName here();
};

/// The value of the first `key: value` line of /proc/cpuinfo with this key.
std::optional<std::string> processor_fact(std::string_view key);

/// The CPUs that this thread may run on.
int usable_processors();

/// The machine's memory, or the tightest limit of this process's cgroups if that is lower.
std::size_t total_memory();

}  // namespace symmem::os
