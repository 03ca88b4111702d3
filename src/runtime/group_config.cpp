#include "runtime/group_config.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <symmem/limits.hpp>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "runtime/group.hpp"

namespace symmem::runtime {
namespace {

/// The longest that a rank with a bad configuration waits for its peers before it throws the error.
constexpr std::chrono::nanoseconds kTimeoutAfterError = std::chrono::seconds(10);

constexpr std::array kSettingNames{"the kind of device",  "max_blocks (SYMMEM_MAX_BLOCKS)",
                                   "SYMMEM_MULTICAST",    "SYMMEM_FABRIC",
                                   "SYMMEM_VMM",          "SYMMEM_ONE_SHOT_LIMIT",
                                   "SYMMEM_PACKET_LIMIT", "the option calls",
                                   "SYMMEM_SAME_BITS",    "SYMMEM_PEER_ACCESS",
                                   "SYMMEM_SELF_TEST"};

/// The settings that must be the same on all ranks.
struct SharedSettings {
  std::array<std::array<char, 24>, kSettingNames.size()> values;  // As people read them.
  /// Covers the whole tuning table, so that the ranks also agree after any later `split` or
  /// `shrink`.
  std::uint64_t table_digest;
  std::array<char, 512> table;
};

std::string describe_table(const Settings& settings) {
  if (!settings.tuning_path) return "unset";
  const auto fitting = std::ranges::count(settings.tuning, settings.hardware,
                                          [](const auto& entry) { return entry.key.hardware; });
  return concat(printable(*settings.tuning_path), " (", fitting, " of ", settings.tuning.size(),
                " entries for ", settings.hardware, ")");
}

SharedSettings shared_settings_of(const GroupConfig& config) {
  const auto on_off = [](bool on) { return std::string(on ? "on" : "off"); };
  const auto size = [](std::optional<std::size_t> bytes) {
    return bytes ? concat(*bytes) : "unset";
  };
  const Settings& settings = config.settings;
  const std::array<std::string, kSettingNames.size()> values{
      config.device->kind() == DeviceKind::cpu ? "cpu" : "cuda",
      concat(settings.max_blocks),
      on_off(settings.multicast),
      on_off(settings.fabric),
      on_off(settings.virtual_memory),
      size(settings.one_shot_limit),
      size(settings.packet_limit),
      concat(settings.calls),
      on_off(settings.same_bits),
      concat(settings.peer_access),
      on_off(settings.self_test.value_or(config.device->needs_self_test()))};
  SharedSettings shared = {};
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i].copy(shared.values[i].data(), shared.values[i].size() - 1);
  }
  shared.table_digest = digest_of(settings.tuning, settings.hardware);
  describe_table(settings).copy(shared.table.data(), shared.table.size() - 1);
  return shared;
}

void check_global_ranks(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    require(ranks[i] >= 0, "global_ranks holds the negative rank ", ranks[i]);
    require(i == 0 || ranks[i] != ranks[i - 1], "global_ranks holds ", ranks[i], " twice");
  }
}

}  // namespace

GroupConfig GroupConfig::resolve(backend::Device& device, const GroupOptions& options,
                                 std::string default_name) {
  GroupConfig config{&device, std::move(default_name), {}};
  if (!options.name.empty()) config.name = options.name;
  config.description = options.description;
  config.names = RankNames(options.global_ranks);
  config.given_global_ranks = options.global_ranks.size();
  Settings& settings = config.settings;
  try {
    if (options.timeout) settings.timeout = checked_timeout(*options.timeout);
    settings = Settings::read();
    settings.timeout = checked_timeout(options.timeout.value_or(settings.timeout));
    settings.drain = options.drain.value_or(settings.drain);
    settings.hold_timeout = checked_timeout(options.hold_timeout.value_or(settings.hold_timeout));
    settings.max_blocks = options.max_blocks.value_or(settings.max_blocks);
    require(settings.max_blocks >= 1 && settings.max_blocks <= kMaxBlocksSetting, "max_blocks is ",
            settings.max_blocks, ", but must be from 1 to ", kMaxBlocksSetting);
    require(options.calls <= Calls::messages, "calls has the unknown value ",
            static_cast<int>(options.calls));
    settings.calls = options.calls;
    check_global_ranks(options.global_ranks);
    device.require_no_capture("creating a group");
    if (settings.tuning_path) {
      settings.load_tuning(hardware_name(device.kind(), device.properties()));
    }
  } catch (const Error&) {
    config.error = std::current_exception();
  }
  return config;
}

bootstrap::Member GroupConfig::member(int rank, int size) const {
  const bool host = device->kind() == DeviceKind::cpu;
  const int limit = host ? kMaxHostRanks : kMaxGpuRanks;
  require(size >= 1 && size <= limit, "a group of ", host ? "host" : "GPU", " ranks has from 1 to ",
          limit, " ranks, not ", size);
  require(rank >= 0 && rank < size, "rank ", rank, " is not a rank of a group of ", size);
  const std::chrono::nanoseconds timeout = checked_timeout(settings.timeout);
  return {.group = name,
          .rank = rank,
          .size = size,
          .timeout = error ? std::min(timeout, kTimeoutAfterError) : timeout,
          .log = settings.log,
          .description = description,
          .names = names};
}

void GroupConfig::rethrow_error() const {
  if (error) std::rethrow_exception(error);
}

void GroupConfig::require_fit(int size) const {
  rethrow_error();
  require(given_global_ranks == 0 || std::cmp_equal(given_global_ranks, size), "global_ranks has ",
          given_global_ranks, " entries, but the group has ", size, " ranks");
}

void GroupConfig::check_consistent(bootstrap::Team& team, const bootstrap::Member& member) const {
  const std::vector<SharedSettings> all = team.gather_values("comparing settings", [&] {
    require_fit(member.size);
    return shared_settings_of(*this);
  });
  const SharedSettings& mine = all[member.rank];
  for (int rank = 0; rank < member.size; ++rank) {
    const SharedSettings& theirs = all[rank];
    const auto mismatch = [&](std::string_view setting, const auto& here, const auto& there) {
      return Error(ErrorCode::mismatch,
                   concat(member, ": ", setting, " is ", here.data(), " here, but ", there.data(),
                          " on ", names(rank)),
                   rank);
    };
    for (std::size_t i = 0; i < kSettingNames.size(); ++i) {
      if (theirs.values[i] == mine.values[i]) continue;
      throw mismatch(kSettingNames[i], mine.values[i], theirs.values[i]);
    }
    if (theirs.table_digest != mine.table_digest) {
      throw mismatch("the tuning tables hold different entries: SYMMEM_TUNING", mine.table,
                     theirs.table);
    }
  }
  if (settings.tuning_path) {
    log(settings, LogLevel::setup, member, ": tuning table ", mine.table.data());
  }
}

}  // namespace symmem::runtime
