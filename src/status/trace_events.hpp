// Words a status page's calls and waits as events of Chrome's JSON trace format. Each event is a
// line as `TraceFile::append` takes them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "status/page.hpp"
#include "status/reader.hpp"

namespace symmem::status {

/// The numbers that one rank of one group needs for its tracks.
inline constexpr int kTracksPerRank = 48;

class EventLines {
 public:
  /// `clock_offset_ns` takes the monotonic clock to the trace's.
  explicit EventLines(std::int64_t clock_offset_ns) : clock_offset_ns_(clock_offset_ns) {}

  [[nodiscard]] const std::string& text() const noexcept { return text_; }

  void name_process(int process, std::string_view name, int sort_index);

  /// Marks the present on a process's own track.
  void mark(int process, std::string_view name, std::string_view report);

  void add(const PageView& page, TraceEvents trace);

  /// Calls that are in progress. They are drawn up to the present.
  void add_unfinished(const PageView& page, const Activity& activity);

 private:
  class Tracks;

  void slice(const PageView& page, int track, std::string_view name, const TraceEvent& event,
             std::string_view more_arguments);
  [[nodiscard]] std::string time(std::int64_t monotonic_ns) const;

  std::int64_t clock_offset_ns_;
  std::string text_;
};

}  // namespace symmem::status
