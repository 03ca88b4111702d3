#include "base/settings.hpp"

#include <cstdlib>
#include <limits>
#include <string_view>
#include <utility>

#include <symmem/text.hpp>

#include "base/fail.hpp"
#include "base/names.hpp"
#include "base/text.hpp"

namespace symmem {
namespace {

constexpr Name<LogLevel> kLogLevels[] = {
    {"off", LogLevel::off},     {"0", LogLevel::off},      {"none", LogLevel::off},
    {"fault", LogLevel::fault}, {"warn", LogLevel::fault}, {"setup", LogLevel::setup},
    {"1", LogLevel::setup},     {"on", LogLevel::setup},   {"info", LogLevel::setup},
    {"call", LogLevel::call},   {"debug", LogLevel::call},
};

LogLevel parse_log_level(std::string_view text) {
  return value_of(text, kLogLevels, "a log level");
}

constexpr Name<PeerAccess> kPeerAccesses[] = {
    {"on", PeerAccess::on},  {"1", PeerAccess::on},      {"true", PeerAccess::on},
    {"yes", PeerAccess::on}, {"pcie", PeerAccess::pcie}, {"off", PeerAccess::off},
    {"0", PeerAccess::off},  {"false", PeerAccess::off}, {"no", PeerAccess::off},
};

PeerAccess parse_peer_access(std::string_view text) {
  return value_of(text, kPeerAccesses, "a kind of peer access");
}

Timeout parse_timeout(std::string_view text) {
  const Timeout timeout = parse_duration(text);
  require(timeout > Timeout::zero(), in_quotes(text), " is not a positive duration");
  return timeout;
}

int parse_blocks(std::string_view text) {
  return static_cast<int>(parse_integer(text, 1, kMaxBlocksSetting));
}

std::uint32_t parse_number(std::string_view text) {
  return static_cast<std::uint32_t>(
      parse_integer(text, 0, std::numeric_limits<std::uint32_t>::max()));
}

constexpr std::size_t kDefaultTraceEvents = std::size_t{1} << 14;

/// People set it to `1` or `off` too, and mean no file of that name.
std::optional<std::string> parse_trace_path(const std::string& text) {
  try {
    return parse_switch(text) ? std::optional<std::string>("symmem-trace.json") : std::nullopt;
  } catch (const Error&) {
    return text.substr(0, text.find_last_not_of("\r\n") + 1);
  }
}

std::size_t parse_trace_events(std::string_view text) {
  const std::size_t events = parse_size(text);
  require(events >= 16 && events <= 1 << 20, in_quotes(text), " is not from 16 to 1M");
  return events;
}

template <class Field, class Parse>
void override_from(const char* name, const Parse& parse, Field& field) {
  // NOLINTNEXTLINE(bugprone-optional-value-conversion): only some fields are optional.
  if (const auto value = parse_variable(name, parse)) field = *value;
}

}  // namespace

std::string_view to_string(PeerAccess access) noexcept { return name_of(access, kPeerAccesses); }

Settings Settings::read() {
  Settings settings;
  override_from("SYMMEM_LOG", parse_log_level, settings.log);
  override_from("SYMMEM_TIMEOUT", parse_timeout, settings.timeout);
  override_from("SYMMEM_DRAIN", parse_drain, settings.drain);
  override_from("SYMMEM_HOLD_TIMEOUT", parse_timeout, settings.hold_timeout);
  override_from("SYMMEM_MAX_BLOCKS", parse_blocks, settings.max_blocks);
  override_from("SYMMEM_MULTICAST", parse_switch, settings.multicast);
  override_from("SYMMEM_MULTICAST_SLOTS", parse_number, settings.multicast_slots);
  override_from("SYMMEM_SAME_BITS", parse_switch, settings.same_bits);
  override_from("SYMMEM_FABRIC", parse_switch, settings.fabric);
  override_from("SYMMEM_VMM", parse_switch, settings.virtual_memory);
  override_from("SYMMEM_PEER_ACCESS", parse_peer_access, settings.peer_access);
  override_from("SYMMEM_DEPENDENT_LAUNCH", parse_switch, settings.dependent_launch);
  override_from("SYMMEM_SELF_TEST", parse_switch, settings.self_test);
  override_from("SYMMEM_ISLAND", parse_number, settings.island);
  override_from("SYMMEM_ONE_SHOT_LIMIT", parse_size, settings.one_shot_limit);
  override_from("SYMMEM_PACKET_LIMIT", parse_size, settings.packet_limit);
  override_from("SYMMEM_SIMD", normalized, settings.host_instructions);
  override_from("SYMMEM_JITTER", parse_number, settings.jitter);
  settings.tuning_path = environment_variable("SYMMEM_TUNING");
  settings.trace_path = parse_variable("SYMMEM_TRACE", parse_trace_path).value_or(std::nullopt);
  const auto trace_events = parse_variable("SYMMEM_TRACE_EVENTS", parse_trace_events);
  if (settings.trace_path) settings.trace_events = trace_events.value_or(kDefaultTraceEvents);
  return settings;
}

void Settings::load_tuning(std::string name) {
  hardware = std::move(name);
  if (!tuning_path) return;
  try {
    tuning = parse_tuning(read_tuning_file(*tuning_path), *tuning_path);
  } catch (const Error& error) {
    fail(error.code(), "SYMMEM_TUNING: ", error.what());
  }
}

const TuningEntry* Settings::tuned(Topology topology, int ranks) const {
  for (const TuningEntry& entry : tuning) {
    if (entry.key == TuningKey{topology, ranks, hardware}) return &entry;
  }
  const bool has_peer_links =
      topology == Topology::nvswitch || topology == Topology::nvlink || topology == Topology::pcie;
  return has_peer_links ? tuned(Topology::separate_gpus, ranks) : nullptr;
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set any.
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace symmem
