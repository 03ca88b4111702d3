// Everything that symmem reads from the environment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/error.hpp>
#include <symmem/options.hpp>
#include <symmem/stream.hpp>

#include "base/tuning.hpp"

namespace symmem {

enum class LogLevel { off, fault, setup, call };

/// The most that a group makes of its GPUs' access to each other's memory.
enum class PeerAccess { on, pcie, off };

std::string_view to_string(PeerAccess access) noexcept;

/// The most that `Settings::max_blocks` may be.
inline constexpr int kMaxBlocksSetting = 1024;

struct Settings {
  LogLevel log = LogLevel::fault;                   // SYMMEM_LOG
  Timeout timeout = std::chrono::minutes(10);       // SYMMEM_TIMEOUT
  Drain drain = Drain::when_told;                   // SYMMEM_DRAIN
  Timeout hold_timeout = std::chrono::seconds(30);  // SYMMEM_HOLD_TIMEOUT
  int max_blocks = 24;                              // SYMMEM_MAX_BLOCKS
  bool multicast = true;                            // SYMMEM_MULTICAST
  std::uint32_t multicast_slots = 32;               // SYMMEM_MULTICAST_SLOTS
  bool same_bits = true;                            // SYMMEM_SAME_BITS
  bool fabric = true;                               // SYMMEM_FABRIC
  bool virtual_memory = true;                       // SYMMEM_VMM
  PeerAccess peer_access = PeerAccess::on;          // SYMMEM_PEER_ACCESS
  bool dependent_launch = true;                     // SYMMEM_DEPENDENT_LAUNCH
  std::optional<bool> self_test;                    // SYMMEM_SELF_TEST
  std::uint32_t island = 0;                         // SYMMEM_ISLAND
  std::optional<std::size_t> one_shot_limit;        // SYMMEM_ONE_SHOT_LIMIT
  std::optional<std::size_t> packet_limit;          // SYMMEM_PACKET_LIMIT
  std::optional<std::string> host_instructions;     // SYMMEM_SIMD
  std::uint32_t jitter = 0;                         // SYMMEM_JITTER
  std::optional<std::string> tuning_path;           // SYMMEM_TUNING
  std::optional<std::string> trace_path;            // SYMMEM_TRACE
  std::size_t trace_events = 0;                     // SYMMEM_TRACE_EVENTS; 0 without a path.

  Calls calls = Calls::all;  // Only an option sets it.

  // What `load_tuning` found.
  std::string hardware;
  std::vector<TuningEntry> tuning;

  /// Reads the environment anew. A malformed value throws `invalid_argument`, naming the variable.
  static Settings read();

  /// Reads the table at `tuning_path`, if that is set, for a rank on the hardware of this name.
  void load_tuning(std::string name);

  /// The table's entry for such a group on this hardware, or null.
  [[nodiscard]] const TuningEntry* tuned(Topology topology, int ranks) const;
};

/// The only `getenv`. An empty value counts as unset.
std::optional<std::string> environment_variable(const char* name);

/// `parse` of a variable's value, if it has one. An error gains the variable's name.
template <class Parse>
auto parse_variable(const char* name, const Parse& parse)
    -> std::optional<decltype(parse(std::string()))> {
  const std::optional<std::string> text = environment_variable(name);
  if (!text) return std::nullopt;
  try {
    return parse(*text);
  } catch (const Error& error) {
    throw Error(error.code(), std::string(name) + ": " + error.what());
  }
}

}  // namespace symmem
