#include "status/trace_events.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "base/concat.hpp"
#include "base/text.hpp"
#include "status/clock.hpp"

namespace symmem::status {
namespace {

enum class TrackKind { calls, waits, unfinished };

constexpr std::array kTrackKindNames{"calls", "waits", "unfinished"};
constexpr int kTracksPerKind = kTracksPerRank / kTrackKindNames.size();

std::string json_string(std::string_view text) {
  std::string result = "\"";
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter;
  }
  return result + '"';
}

std::string microseconds(std::int64_t ns) {
  ns = std::max<std::int64_t>(ns, 0);
  return concat(ns / 1000, ".", concat(1000 + ns % 1000).substr(1));
}

std::string metadata(std::string_view name, int process, int track, std::string_view argument) {
  return concat(R"(,{"ph":"M","name":")", name, R"(","pid":)", process, R"(,"tid":)", track,
                R"(,"args":{)", argument, "}}\n");
}

bool is_rank(const Identity& identity, int rank) { return rank >= 0 && rank < identity.size; }

}  // namespace

/// Slices on one track must nest or follow each other, but calls of several threads or streams
/// overlap. So each kind of slice has as many tracks as it needs.
class EventLines::Tracks {
 public:
  Tracks(const PageView& page, TrackKind kind, std::string& text)
      : page_(page), kind_(static_cast<int>(kind)), text_(text) {}

  /// Takes events in the order of their beginnings, and of two that begin together the longer.
  int place(const TraceEvent& event) {
    int lane = 0;
    while (lane < std::ssize(ends_) && lane < kTracksPerKind - 1 && !fits(ends_[lane], event)) {
      ++lane;
    }
    const int track = page_.marks().first_track + kind_ * kTracksPerKind + lane;
    if (lane == std::ssize(ends_)) open(track);
    ends_[lane].push_back(event.end_ns);
    return track;
  }

 private:
  static bool fits(std::vector<std::int64_t>& ends, const TraceEvent& event) {
    while (!ends.empty() && ends.back() <= event.begin_ns) ends.pop_back();
    return ends.empty() || event.end_ns <= ends.back();
  }

  void open(int track) {
    const Identity& who = page_.identity();
    const std::string name =
        concat("global rank ", who.global_ranks[who.rank], " ", kTrackKindNames.at(kind_), ": ",
               who.name, who.description.empty() ? "" : concat(" (", who.description, ")"));
    text_ += metadata("thread_name", page_.marks().process, track,
                      concat(R"("name":)", json_string(name)));
    ends_.emplace_back();
  }

  const PageView& page_;
  int kind_;
  std::string& text_;
  std::vector<std::vector<std::int64_t>> ends_;  // For each track, of the slices that are open.
};

void EventLines::name_process(int process, std::string_view name, int sort_index) {
  text_ += metadata("process_name", process, process, concat(R"("name":)", json_string(name)));
  text_ += metadata("process_sort_index", process, process, concat(R"("sort_index":)", sort_index));
}

void EventLines::mark(int process, std::string_view name, std::string_view report) {
  constexpr std::size_t kLongestReport = 2048;
  text_ += concat(R"(,{"ph":"i","s":"p","name":)", json_string(name), R"(,"pid":)", process,
                  R"(,"tid":)", process, R"(,"ts":)", time(now_ns()), R"(,"args":{"report":)",
                  json_string(report.substr(0, kLongestReport)), "}}\n");
}

void EventLines::add(const PageView& page, TraceEvents trace) {
  const Identity& who = page.identity();
  std::ranges::sort(trace.events, [](const TraceEvent& a, const TraceEvent& b) {
    return std::tie(a.begin_ns, b.end_ns) < std::tie(b.begin_ns, a.end_ns);
  });
  Tracks calls(page, TrackKind::calls, text_);
  Tracks waits(page, TrackKind::waits, text_);
  if (trace.dropped != 0 && !trace.events.empty()) {
    const std::int64_t first = trace.events.front().begin_ns;
    const TraceEvent gap{{}, first - 1, first - 1, 0, {}};
    const int track = calls.place(gap);
    slice(page, track, "earlier events dropped", gap, concat(R"("events":)", trace.dropped));
  }
  for (const TraceEvent& event : trace.events) {
    if (!event.awaited) {
      slice(page, calls.place(event), event.call.collective, event,
            concat(R"("bytes":)", event.bytes));
    } else if (is_rank(who, *event.awaited)) {
      const int global = who.global_ranks[*event.awaited];
      slice(page, waits.place(event), concat("wait for global rank ", global), event,
            concat(R"("waited_for":)", global));
    }
  }
}

void EventLines::add_unfinished(const PageView& page, const Activity& activity) {
  const Identity& who = page.identity();
  std::string awaited;
  for (const int rank : activity.awaited) {
    if (is_rank(who, rank)) awaited += concat(awaited.empty() ? "" : ",", who.global_ranks[rank]);
  }
  const std::string waiting = awaited.empty() ? "" : concat(", waiting for global rank ", awaited);
  const std::int64_t now = now_ns();
  Tracks tracks(page, TrackKind::unfinished, text_);
  for (const auto& [call, began_ns] : activity.running) {
    const TraceEvent event{call, began_ns, now, 0, {}};
    slice(page, tracks.place(event), call.collective + waiting, event,
          concat(R"("waiting_for":[)", awaited, "]"));
  }
}

void EventLines::slice(const PageView& page, int track, std::string_view name,
                       const TraceEvent& event, std::string_view more_arguments) {
  const Identity& who = page.identity();
  text_ += concat(R"(,{"ph":"X","name":)", json_string(name), R"(,"pid":)", page.marks().process,
                  R"(,"tid":)", track, R"(,"ts":)", time(event.begin_ns), R"(,"dur":)",
                  microseconds(event.end_ns - event.begin_ns), R"(,"args":{"group":)",
                  json_string(who.name), R"(,"global_rank":)", who.global_ranks[who.rank]);
  if (!event.call.text.empty()) text_ += concat(R"(,"call":)", json_string(event.call.text));
  if (event.call.number != 0) text_ += concat(R"(,"number":)", event.call.number);
  text_ += concat(",", more_arguments, "}}\n");
}

std::string EventLines::time(std::int64_t monotonic_ns) const {
  return microseconds(monotonic_ns + clock_offset_ns_);
}

}  // namespace symmem::status
