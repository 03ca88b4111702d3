// The file that a job's processes write their events to: Chrome's JSON trace format, with one event
// on each line. A writer takes a lock, and replaces the closing line with its events and a new one.
// So the file is complete after every write, and a job needs no last process to finish it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "os/descriptor.hpp"

namespace symmem::status {

/// One for each process and path. It keeps other processes out, but not other threads.
class TraceFile {
 public:
  using Id = std::array<std::uint64_t, 2>;  // Its device and inode.

  /// Needed to write. Throws if another process keeps its own for too long.
  class Lock {
   public:
    explicit Lock(const TraceFile& file);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    const TraceFile& file_;
  };

  /// Starts a new trace, unless another living process has the file open: then it joins that one.
  explicit TraceFile(std::string path);

  [[nodiscard]] const Id& id() const noexcept { return id_; }

  /// Whether the file has been deleted or replaced since.
  [[nodiscard]] bool is_unlinked() const noexcept;

  /// What to add to this machine's monotonic clock for the time since the trace began.
  [[nodiscard]] std::int64_t clock_offset_ns() const noexcept { return clock_offset_ns_; }

  /// The first of `count` numbers that no other process or track has. Process ids would not do:
  /// they repeat across machines and containers.
  [[nodiscard]] int take_numbers(const Lock& lock, int count) const;

  /// Each of `lines` starts with a comma and ends with a newline.
  void append(const Lock& lock, std::string_view lines) const;

 private:
  void begin() const;
  [[nodiscard]] std::int64_t read_number(std::size_t offset) const;
  void write_at(std::size_t offset, std::string_view text) const;
  [[noreturn]] void fail_to(std::string_view action) const;

  std::string path_;
  os::Descriptor file_;
  Id id_ = {};
  std::int64_t clock_offset_ns_ = 0;
};

}  // namespace symmem::status
