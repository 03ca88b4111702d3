#include <symmem/tuning.hpp>

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "base/tuning.hpp"
#include "plan/thresholds.hpp"
#include "runtime/group.hpp"

namespace symmem {
namespace {

Tuning tuning_under(const Settings& settings, const TuningKey& key) {
  require(key.topology >= Topology::host && key.topology <= Topology::nvswitch, "unknown topology ",
          static_cast<int>(key.topology));
  require(key.ranks >= 1, "a group has at least 1 rank, not ", key.ranks);
  return {key, plan::thresholds_for(key.topology, key.ranks, settings),
          plan::source_of_thresholds(key.topology, key.ranks, settings)};
}

std::string format_entry(const TuningKey& key, const Thresholds& thresholds,
                         std::string_view comment, std::string_view newline) {
  std::string text = concat(key, newline);
  if (!comment.empty()) text += concat("# ", printable(comment), newline);
  for (std::size_t i = 0; i < kThresholdNames.size(); ++i) {
    text += concat(kThresholdNames[i], " = ", describe_threshold(thresholds.values()[i]), newline);
  }
  return text;
}

/// Where line `number` starts, or the end of the text.
std::size_t start_of_line(std::string_view text, int number) {
  std::size_t start = 0;
  for (; number > 1; --number) start = std::min(text.find('\n', start), text.size() - 1) + 1;
  return start;
}

}  // namespace

Topology topology_of(const Group& group) {
  return runtime::Group::of(group).engine().target().topology;
}

std::string topology_reason(const Group& group) {
  return runtime::Group::of(group).topology_reason();
}

Topology link_between(Device first, Device second) {
  require(first.kind() != DeviceKind::cpu && second.kind() != DeviceKind::cpu,
          "link_between takes two GPUs, not ", first, " and ", second);
  return backend::link_between(backend::cuda_device(first.ordinal()),
                               backend::cuda_device(second.ordinal()));
}

Tuning tuning_of(const Group& group) {
  const runtime::Group& member = runtime::Group::of(group);
  const plan::Target& target = member.engine().target();
  if (target.backend == plan::Backend::islands) {
    fail(ErrorCode::unsupported, "tuning_of: no table applies to a group of several islands");
  }
  const Device device = group.device();
  return tuning_under(member.settings(), {target.topology, group.size(),
                                          hardware_name(device.kind(), device.properties())});
}

Tuning tuning_for(const TuningKey& key) {
  Settings settings = Settings::read();
  settings.load_tuning(key.hardware);
  return tuning_under(settings, key);
}

Thresholds built_in_thresholds(Topology topology, int ranks) {
  return tuning_under({}, {topology, ranks, {}}).thresholds;
}

TuningTable::TuningTable() : name_("the tuning table"), text_("symmem-tuning 1\n") {}

TuningTable TuningTable::read(const std::string& path) {
  TuningTable table;
  table.name_ = path;
  table.text_ = read_tuning_file(path);
  parse_tuning(table.text_, path);
  return table;
}

std::vector<TuningKey> TuningTable::keys() const {
  std::vector<TuningKey> keys;
  for (TuningEntry& entry : parse_tuning(text_, name_)) keys.push_back(std::move(entry.key));
  return keys;
}

void TuningTable::set(const TuningKey& key, const Thresholds& thresholds,
                      std::string_view comment) {
  const std::string_view newline = text_.find("\r\n") == std::string::npos ? "\n" : "\r\n";
  const std::string entry = format_entry(key, thresholds, comment, newline);

  TuningTable alone;
  alone.text_ += entry;
  require(alone.keys() == std::vector{key}, in_quotes(key.hardware),
          " cannot stand in a heading; take the name from hardware_name");

  std::string text = text_;
  const std::vector<TuningEntry> entries = parse_tuning(text, name_);
  if (const auto old = std::ranges::find(entries, key, &TuningEntry::key); old != entries.end()) {
    const std::size_t start = start_of_line(text, old->first_line);
    text.replace(start, start_of_line(text, old->last_line + 1) - start, entry);
  } else {
    text += concat(text.ends_with('\n') ? "" : newline, newline, entry);
  }
  raise_version(text, version_for(key.topology));
  require(text.size() <= kMaxTuningBytes, printable(name_), " has no room for another entry");
  text_ = std::move(text);
}

}  // namespace symmem
