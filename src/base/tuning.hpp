// Parsing the tuning table. Every later release must read the format in docs/reference/tuning.md.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/tuning.hpp>

namespace symmem {

inline constexpr int kTuningVersion = 2;
inline constexpr std::size_t kMaxTuningBytes = std::size_t{256} << 10;

struct TuningEntry {
  TuningKey key;
  /// A threshold that is left out keeps its built-in value.
  std::array<std::optional<std::size_t>, kThresholdNames.size()> thresholds = {};
  /// The lines of the entry's heading and of its last threshold, counting from 1.
  int first_line = 0;
  int last_line = 0;
};

/// Throws `invalid_argument`, naming `path` and the line.
std::vector<TuningEntry> parse_tuning(std::string_view text, std::string_view path);

/// The first version of the format that has this topology.
int version_for(Topology topology);

/// Raises the version of a valid table to `version`, unless it is as high already.
void raise_version(std::string& text, int version);

/// Equal for ranks that would take the same thresholds from the same entries, in whatever order.
std::uint64_t digest_of(const std::vector<TuningEntry>& entries, std::string_view hardware);

/// The text of a table. Throws `invalid_argument` unless it is a file of a table's size.
std::string read_tuning_file(const std::string& path);

}  // namespace symmem
