#include "top/screen.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <symmem/text.hpp>

namespace symmem::cli {
namespace {

constexpr std::string_view kRow = "{:>6} {:>6} {:>8}  {:<7} {:>8} {:>6}  {:<8} {:>8}  {}\n";

std::string format_time(Timeout time) {
  const double seconds = time.count();
  if (seconds < 1) return fmt::format("{:.1f} ms", seconds * 1e3);
  return seconds < 600 ? fmt::format("{:.1f} s", seconds) : fmt::format("{:.0f} min", seconds / 60);
}

std::string format_share(double share) { return fmt::format("{:.0f}%", share * 100); }

/// Their global ranks: `1,4-7`.
std::string format_ranks(const GroupStatus& group, std::vector<int> ranks) {
  if (ranks.empty()) return "-";
  for (int& rank : ranks) rank = group.global_ranks[rank];
  std::ranges::sort(ranks);
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? fmt::to_string(ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return fmt::format("{}", fmt::join(runs, ","));
}

std::string format_group(const GroupStatus& group) {
  const std::string name = "group " + in_quotes(group.name);
  return group.description.empty() ? name
                                   : fmt::format("{} ({})", name, in_quotes(group.description));
}

/// `global rank 3, process 812: rank 1 of group "7" ("tensor parallel")`.
std::string format_place(Place place) {
  const RankStatus* status = place.status();
  return fmt::format("global rank {}{}: rank {} of {}", place.group->global_ranks[place.rank],
                     status != nullptr ? fmt::format(", process {}", status->process) : "",
                     place.rank, format_group(*place.group));
}

std::string_view format_state(const RankStatus* rank) {
  if (rank == nullptr) return " a rank that is gone or on another machine";
  return rank->stopped ? " a stopped process" : "";
}

std::string format_verdict(const Diagnosis& diagnosis) {
  std::string text;
  for (const auto& [place, share] : diagnosis.late) {
    text += fmt::format("  The others wait {} of the time for{}:\n    {}\n", format_share(share),
                        format_state(place.status()), format_place(place));
  }
  if (!diagnosis.deadlock.empty()) text += "  These ranks wait for each other:\n";
  for (const Place& place : diagnosis.deadlock) text += "    " + format_place(place) + "\n";
  return text.empty() ? "  No rank holds the others up\n" : text;
}

/// A row for each call in progress, or one for the last call.
std::string format_rank(const GroupStatus& group, const RankStatus& rank, const Rates& rates) {
  const auto row = [&](const std::string& time, const std::string& call) {
    return fmt::format(kRow, rank.rank, group.global_ranks[rank.rank], rank.process, rank.device,
                       fmt::format("{:.0f}", rates.calls_per_second),
                       format_share(std::ranges::max(rates.waited_for)),
                       format_ranks(group, rank.waiting_for), time,
                       (rank.stopped ? "stopped, " : "") + printable(call));
  };
  if (rank.current.empty()) {
    return row("-", rank.last_call.empty() ? "no call yet" : "after " + rank.last_call);
  }
  std::string rows;
  for (const CallStatus& call : rank.current) {
    rows += row(format_time(call.elapsed), "in " + call.call);
  }
  return rows;
}

std::string format_job(const Diagnosis& diagnosis) {
  const std::vector<GroupStatus>& groups = diagnosis.job->groups;
  const auto has_called = [](const RankStatus& r) {
    return r.calls > 0 || !r.current.empty() || !r.waiting_for.empty();
  };
  std::set<int> processes;
  std::string tables;
  for (std::size_t g = 0; g < groups.size(); ++g) {
    const GroupStatus& group = groups[g];
    for (const RankStatus& rank : group.ranks) processes.insert(rank.process);
    if (groups.size() > 1 && std::ranges::none_of(group.ranks, has_called)) continue;
    tables += fmt::format("\n  {}, size {}\n", format_group(group), group.size);
    tables += fmt::format(kRow, "RANK", "GLOBAL", "PID", "DEVICE", "CALLS/S", "WAITS", "FOR",
                          "TIME", "CALL");
    for (std::size_t r = 0; r < group.ranks.size(); ++r) {
      tables += format_rank(group, group.ranks[r], diagnosis.rates[g][r]);
    }
  }
  return fmt::format("Job of process {}{}\n{}{}", *processes.begin(),
                     processes.size() > 1 ? fmt::format(" and {} more", processes.size() - 1) : "",
                     format_verdict(diagnosis), tables);
}

/// Counts a character as one column.
std::string_view clip_line(std::string_view line, int columns) {
  for (std::size_t i = 0; i < line.size(); ++i) {
    const bool continues = (line[i] & 0xC0) == 0x80;
    if (!continues && columns-- == 0) return line.substr(0, i);
  }
  return line;
}

}  // namespace

std::string format_frame(const Frame& frame) {
  std::vector<std::string> parts;
  parts.reserve(frame.unreadable.size() + frame.jobs.size());
  for (const auto& [process, reason] : frame.unreadable) {
    parts.push_back(fmt::format("Cannot show process {}: {}\n", process, reason));
  }
  for (const Diagnosis& job : frame.jobs) parts.push_back(format_job(job));
  return parts.empty() ? "No job is running\n" : fmt::format("{}", fmt::join(parts, "\n"));
}

std::string clip(std::string_view text, int rows, int columns) {
  std::string clipped;
  for (auto left = std::ranges::count(text, '\n'); left > 0; --left, --rows) {
    if (rows <= 1 && left > 1) return clipped + fmt::format("({} more lines: use --once)\n", left);
    const std::string_view line = text.substr(0, text.find('\n'));
    clipped += fmt::format("{}\n", clip_line(line, columns));
    text.remove_prefix(line.size() + 1);
  }
  return clipped;
}

}  // namespace symmem::cli
