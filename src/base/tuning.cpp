#include "base/tuning.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <functional>
#include <system_error>
#include <utility>

#include <symmem/limits.hpp>
#include <symmem/text.hpp>

#include "base/fail.hpp"
#include "base/names.hpp"
#include "base/text.hpp"

namespace symmem {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

constexpr Name<Topology> kTopologies[] = {
    {"host", Topology::host},
    {"shared-gpu", Topology::shared_gpu},
    {"shared_gpu", Topology::shared_gpu},
    {"separate-gpus", Topology::separate_gpus},
    {"separate_gpus", Topology::separate_gpus},
    {"pcie", Topology::pcie},
    {"host-memory", Topology::host_memory},
    {"host_memory", Topology::host_memory},
    {"nvlink", Topology::nvlink},
    {"nvswitch", Topology::nvswitch},
};

/// Removes and returns what comes before the first `separator`, which goes too.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

/// The words of `text`, one space apart.
std::string words_of(std::string_view text) {
  std::string words;
  for (const char character : text) {
    if (character != ' ' && character != '\t' && character != '\r') {
      words += character;
    } else if (!words.empty() && words.back() != ' ') {
      words += ' ';
    }
  }
  if (words.ends_with(' ')) words.pop_back();
  return words;
}

int parse_version(std::string_view line) {
  std::string_view rest = line;
  require(normalized(take_until(rest, ' ')) == "symmem_tuning", in_quotes(line),
          " is not how a tuning table starts; that is \"symmem-tuning ", kTuningVersion, "\"");
  const std::int64_t version = parse_integer(rest, 1, std::numeric_limits<int>::max());
  require(version <= kTuningVersion, "this table is of version ", version,
          ", from a newer symmem; this one reads up to version ", kTuningVersion);
  return static_cast<int>(version);
}

TuningKey parse_heading(std::string_view line) {
  std::string_view rest = line.substr(1, line.size() - 2);
  const std::string_view topology = take_until(rest, ',');
  const std::string ranks = normalized(take_until(rest, ','));
  const std::string hardware = words_of(rest);
  require(line.ends_with(']') && !hardware.empty(), in_quotes(line),
          " is not a heading; write it like [host, 4 ranks, HARDWARE]");

  std::string_view count = ranks;
  for (const std::string_view unit : {"ranks", "rank"}) {
    if (count.ends_with(unit)) count.remove_suffix(unit.size());
  }
  return {value_of(topology, kTopologies, "a topology"),
          static_cast<int>(parse_integer(count, 1, kMaxHostRanks)), hardware};
}

void parse_threshold(std::string_view line, TuningEntry& entry) {
  require(line.find('=') != std::string_view::npos, in_quotes(line),
          " is not a threshold; write it like one-shot = 48 KiB");
  const std::string name = words_of(take_until(line, '='));
  for (std::size_t index = 0; index < kThresholdNames.size(); ++index) {
    if (normalized(name) != normalized(kThresholdNames[index])) continue;
    require(!entry.thresholds[index], kThresholdNames[index], " is set twice in this entry");
    entry.thresholds[index] =
        normalized(line) == "unlimited" ? kUnlimited : parse_size(words_of(line));
    return;
  }
  std::string choices;
  for (const std::string_view known : kThresholdNames) {
    choices += concat(choices.empty() ? "" : ", ", known);
  }
  fail(ErrorCode::invalid_argument, in_quotes(name), " is not a threshold; use one of ", choices);
}

void parse_line(std::string_view line, int number, std::vector<TuningEntry>& entries) {
  if (line.starts_with('[')) {
    TuningKey key = parse_heading(line);
    for (const TuningEntry& earlier : entries) {
      require(earlier.key != key, "this heading is also on line ", earlier.first_line);
    }
    entries.push_back({.key = std::move(key), .first_line = number});
  } else {
    require(!entries.empty(), in_quotes(line),
            " comes before any heading, such as [host, 4 ranks, HARDWARE]");
    parse_threshold(line, entries.back());
  }
  entries.back().last_line = number;
}

}  // namespace

std::string_view to_string(Topology topology) noexcept { return name_of(topology, kTopologies); }

std::string to_string(const TuningKey& key) {
  return concat("[", key.topology, ", ", key.ranks, " ranks, ", key.hardware, "]");
}

std::string to_string(const Thresholds& thresholds) {
  std::string text;
  for (std::size_t i = 0; i < kThresholdNames.size(); ++i) {
    text += concat(i == 0 ? "" : ", ", kThresholdNames[i], " ",
                   describe_threshold(thresholds.values()[i]));
  }
  return text;
}

std::string describe_threshold(std::size_t bytes) {
  if (bytes == kUnlimited) return "unlimited";
  for (const auto& [shift, unit] : {std::pair{20, " MiB"}, {10, " KiB"}}) {
    if (bytes != 0 && bytes >> shift << shift == bytes) return concat(bytes >> shift, unit);
  }
  return concat(bytes, " B");
}

std::string hardware_name(DeviceKind kind, const DeviceProperties& properties) {
  std::string name = properties.name;
  std::erase(name, '#');  // It would start a comment.
  // Not `properties.processors`, which follows each rank's affinity.
  if (kind == DeviceKind::cpu) name += concat(", ", ::sysconf(_SC_NPROCESSORS_ONLN), " processors");
  return words_of(name);
}

std::vector<TuningEntry> parse_tuning(std::string_view text, std::string_view path) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  std::vector<TuningEntry> entries;
  bool versioned = false;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view whole = take_until(text, '\n');
    try {
      require(whole.find('\0') == std::string_view::npos,
              "this is not UTF-8 text; if it was saved as UTF-16, save it again as UTF-8");
      require(whole.find_first_not_of('\r', whole.find('\r')) == std::string_view::npos,
              "lines end with a bare carriage return; save the file with LF or CRLF");
      const std::string line = words_of(take_until(whole, '#'));
      if (line.empty()) continue;
      if (std::exchange(versioned, true)) {
        parse_line(line, number, entries);
      } else {
        parse_version(line);
      }
    } catch (const Error& error) {
      fail(error.code(), printable(path), ":", number, ": ", error.what());
    }
  }
  require(versioned, printable(path), ":1: the table is empty; `symmem tune` writes one");
  return entries;
}

int version_for(Topology topology) { return topology <= Topology::separate_gpus ? 1 : 2; }

void raise_version(std::string& text, int version) {
  std::string_view rest = text;
  if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  std::string_view line;
  while (words_of(line).empty() && !rest.empty()) {
    std::string_view whole = take_until(rest, '\n');
    line = take_until(whole, '#');
  }
  if (parse_version(words_of(line)) >= version) return;
  line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
  text.replace(line.data() - text.data(), line.size(), concat("symmem-tuning ", version));
}

std::uint64_t digest_of(const std::vector<TuningEntry>& entries, std::string_view hardware) {
  std::uint64_t digest = 0;
  for (const auto& [key, thresholds, first_line, last_line] : entries) {
    std::string text = concat(key, key.hardware == hardware ? " applies" : "");
    for (const auto& bytes : thresholds) text += bytes ? concat(" ", *bytes) : " -";
    digest += std::hash<std::string>{}(text);
  }
  return digest;
}

std::string read_tuning_file(const std::string& path) {
  const auto require_that = [&](bool succeeded) {
    const int cause = errno;
    require(succeeded, "cannot read ", printable(path), ": ",
            std::generic_category().message(cause));
  };
  struct stat facts{};
  require_that(::stat(path.c_str(), &facts) == 0);
  require(S_ISREG(facts.st_mode), printable(path), " is not a regular file");

  // `symmem tune` may have replaced it since, so its size is taken from what is read.
  std::string text(kMaxTuningBytes + 1, '\0');
  std::FILE* file = std::fopen(path.c_str(), "re");
  require_that(file != nullptr);
  text.resize(std::fread(text.data(), 1, text.size(), file));
  const bool intact = std::ferror(file) == 0;
  require_that(std::fclose(file) == 0 && intact);
  require(text.size() <= kMaxTuningBytes, printable(path),
          " is larger than a tuning table can be, ", describe_threshold(kMaxTuningBytes));
  return text;
}

}  // namespace symmem
