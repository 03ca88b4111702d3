#pragma once

#include "os/descriptor.hpp"
#include "os/fork.hpp"

namespace symmem::os {

/// Locks on single bytes of a file, which last as long as this object and its process.
///
/// They belong to an open file description of their own, so closing another descriptor of the file
/// does not drop them. A forked child closes its copy at once, so it does not prolong them.
class FileLocks {
 public:
  /// Has no file: `lock` and `is_free` always return false.
  FileLocks() = default;
  /// Where `/proc` is not mounted, this behaves as if it had no file.
  explicit FileLocks(const Descriptor& file);
  FileLocks(const FileLocks&) = delete;
  FileLocks& operator=(const FileLocks&) = delete;
  ~FileLocks();

  /// Whether the byte is now locked.
  [[nodiscard]] bool lock(int byte) const noexcept;

  /// Whether it is certain that no process, this one included, has the byte locked.
  [[nodiscard]] bool is_free(int byte) const noexcept;

 private:
  ProcessMark mark_;
  int descriptor_ = -1;
};

}  // namespace symmem::os
