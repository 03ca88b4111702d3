// The message sizes at which a group changes kernel, and the table that stores measured ones.
// docs/reference/tuning.md has the table's format.
#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/attributes.hpp>
#include <symmem/device.hpp>

namespace symmem {

class Group;

/// What joins a group's ranks. The weakest link between two of them decides.
enum class Topology {
  host,
  shared_gpu,  ///< Some two ranks are on one GPU, and NVLink joins any others.
  /// Leaves the link open. Of groups, only one with a single rank has it. In a table it stands for
  /// those of `nvswitch`, `nvlink` and `pcie` that have no entry of their own.
  separate_gpus,
  pcie,         ///< Some two GPUs have peer access only over PCIe.
  host_memory,  ///< Some two have none, so all ranks meet in page-locked host memory.
  nvlink,       ///< NVLink joins all GPUs, and some two directly.
  nvswitch,     ///< All GPUs are on NVSwitches.
};

/// If so, collectives and messages treat symmetric operands as they do any others.
constexpr bool is_over_pcie(Topology topology) {
  return topology == Topology::pcie || topology == Topology::host_memory;
}

/// The groups that an entry of a table is for.
struct TuningKey {
  Topology topology = Topology::host;
  int ranks = 0;
  std::string hardware;  ///< From `hardware_name`.

  friend bool operator==(const TuningKey&, const TuningKey&) = default;
};

/// A threshold that no message exceeds.
inline constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

/// What a table calls the fields of `Thresholds`, in their order.
inline constexpr std::array<std::string_view, 4> kThresholdNames{
    "one-shot", "one-shot-norm", "one-shot-packets", "sliced-packets"};

/// In bytes. They change speed only, never a bit of a result.
struct Thresholds {
  /// The largest message for which `automatic` is one-shot.
  std::size_t one_shot;
  /// The same for the fused norm.
  std::size_t one_shot_norm;
  /// The most that a one-shot sends to each peer together with its flags. Above it, ranks first
  /// exchange headers, and use symmetric memory in place.
  std::size_t one_shot_packets;
  /// The same for a two-shot, as the size of the whole message. A GPU's reduce-scatter, gathers and
  /// scatters have half as many packets, and use them up to twice this size.
  std::size_t sliced_packets;

  [[nodiscard]] constexpr std::array<std::size_t, kThresholdNames.size()> values() const {
    return {one_shot, one_shot_norm, one_shot_packets, sliced_packets};
  }

  friend bool operator==(const Thresholds&, const Thresholds&) = default;
};

struct Tuning {
  TuningKey key;
  Thresholds thresholds = {};
  std::string source = {};  ///< Where they come from, for people: `built in`, `from FILE:LINE`.
};

/// What a table calls this device. It is the same for all ranks on one model of GPU or machine.
SYMMEM_API std::string hardware_name(DeviceKind kind, const DeviceProperties& properties);

/// What joins this rank to the others of its island.
SYMMEM_API Topology topology_of(const Group& group);

/// Why, for people: the setting, the weakest pair of GPUs, or the link that failed at set-up and
/// left host memory. It numbers ranks within the island, and is empty for host ranks.
SYMMEM_API std::string topology_reason(const Group& group);

/// What the driver says joins two GPUs: `shared_gpu` if they are one, `nvswitch`, `nvlink`, `pcie`
/// or `host_memory`. It reads no setting and moves no data, so a group may end up with less.
SYMMEM_API Topology link_between(Device first, Device second);

/// What a group uses. Throws `unsupported` for a group of several islands.
SYMMEM_API Tuning tuning_of(const Group& group);

/// What such a group would use if it were made now: the limits that variables set, or else the
/// entry in the table that `SYMMEM_TUNING` names, or else the built-in thresholds.
SYMMEM_API Tuning tuning_for(const TuningKey& key);

SYMMEM_API Thresholds built_in_thresholds(Topology topology, int ranks);

/// The text of a valid table. Errors are `invalid_argument`, and name the file and the line.
class SYMMEM_API TuningTable {
 public:
  /// A table with no entries.
  TuningTable();

  static TuningTable read(const std::string& path);

  /// Of the entries, in their order.
  [[nodiscard]] std::vector<TuningKey> keys() const;

  /// Replaces the entry for `key`, or adds one at the end. Every other byte of the text stays,
  /// but for the version, which rises if the older one lacks the key's topology.
  void set(const TuningKey& key, const Thresholds& thresholds, std::string_view comment = {});

  /// What to save.
  [[nodiscard]] const std::string& text() const noexcept { return text_; }

 private:
  std::string name_;  // For errors.
  std::string text_;
};

SYMMEM_API std::string_view to_string(Topology topology) noexcept;

/// As a heading: `[host, 4 ranks, ...]`.
SYMMEM_API std::string to_string(const TuningKey& key);

/// `one-shot 2 KiB, one-shot-norm unlimited, ...`.
SYMMEM_API std::string to_string(const Thresholds& thresholds);

/// `48 KiB` or `unlimited`, exactly.
SYMMEM_API std::string describe_threshold(std::size_t bytes);

}  // namespace symmem
