// The tuning table: thresholds that were measured on particular hardware. docs/tuning.md has the
// format, which every later release must still read.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/device.hpp>

namespace symmem {

enum class Topology { host, shared_gpu, separate_gpus };

inline constexpr int kTuningVersion = 1;
inline constexpr std::size_t kMaxTuningBytes = std::size_t{256} << 10;

/// A threshold that no message exceeds.
inline constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

/// In the order of the fields of `plan::Thresholds`.
inline constexpr std::array<std::string_view, 4> kThresholdNames{
    "one-shot", "one-shot-norm", "one-shot-packets", "sliced-packets"};

/// The groups that an entry is for.
struct TuningKey {
  Topology topology = Topology::host;
  int ranks = 0;
  std::string hardware;

  friend bool operator==(const TuningKey&, const TuningKey&) = default;
};

struct TuningEntry {
  TuningKey key;
  /// A threshold that is left out keeps its built-in value.
  std::array<std::optional<std::size_t>, kThresholdNames.size()> thresholds = {};
  /// The lines of the entry's heading and of its last threshold, counting from 1.
  int first_line = 0;
  int last_line = 0;
};

std::string_view to_string(Topology topology) noexcept;

/// As a heading: `[host, 4 ranks, ...]`.
std::string to_string(const TuningKey& key);

/// `48 KiB` or `unlimited`, exactly.
std::string describe_threshold(std::size_t bytes);

/// What a table calls this device. It is the same for all ranks on one model of GPU or machine.
std::string hardware_name(DeviceKind kind, const DeviceProperties& properties);

/// Throws `invalid_argument`, naming `path` and the line.
std::vector<TuningEntry> parse_tuning(std::string_view text, std::string_view path);

/// Equal for ranks that would take the same thresholds from the same entries, in whatever order.
std::uint64_t digest_of(const std::vector<TuningEntry>& entries, std::string_view hardware);

/// The text of a table. Throws `invalid_argument` unless it is a file of a table's size.
std::string read_tuning_file(const std::string& path);

}  // namespace symmem
