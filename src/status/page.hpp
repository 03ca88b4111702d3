// A rank's status page: memory in which it says who it is and what it is doing, for `symmem top`
// and the trace.
//
// The page is a sealed memory file that the rank keeps open. So the user's other processes find it
// in /proc/PID/fd with no help from the rank, and nothing is left when the rank dies.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "os/descriptor.hpp"
#include "os/machine.hpp"
#include "os/mapping.hpp"

namespace symmem::status {

struct Identity {
  os::Token group = {};  // The same on all its ranks.
  std::string name;
  std::string description;
  std::vector<int> global_ranks;  // By rank.
  int rank = 0;
  int size = 1;
  int gpu = -1;  // Its ordinal; -1 on the host.
  pid_t process = 0;
  std::int64_t joined_ns = 0;  // On the monotonic clock.
};

/// Where a rank is in the trace, and how much of it. The trace file's lock guards them.
struct TraceMarks {
  int process;
  int first_track;
  std::uint64_t next_event;
  std::int64_t unfinished_ns;  // When its calls in progress were last written.
};

class Page {
 public:
  static constexpr const char* kLabel = "symmem-status";

  explicit Page(std::size_t body_bytes);

  /// Where the rank records its calls. It starts as zeros, and is whole pages of memory.
  [[nodiscard]] std::span<std::byte> body() const noexcept { return body_; }

  [[nodiscard]] const os::Descriptor& file() const noexcept { return file_; }

  /// Until this has been called, readers pass the page by. Call it once.
  void publish(const Identity& identity) const;

 private:
  os::Descriptor file_;
  os::Mapping mapping_;
  std::span<std::byte> body_;
};

/// Any rank's page, which stays readable after that rank has died.
class PageView {
 public:
  enum class Access { read, trace };

  /// Nothing if the page is not published. Throws if it is damaged or of another version.
  static std::optional<PageView> open(const os::Descriptor& file, Access access);

  [[nodiscard]] const Identity& identity() const noexcept { return identity_; }
  [[nodiscard]] std::span<const std::byte> body() const noexcept { return body_; }

  /// Only with `Access::trace`.
  [[nodiscard]] TraceMarks& marks() const noexcept;

 private:
  PageView() = default;

  std::shared_ptr<std::byte> mapping_;
  Identity identity_;
  std::span<const std::byte> body_;
};

}  // namespace symmem::status
