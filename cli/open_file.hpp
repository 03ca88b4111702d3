#pragma once

#include <unistd.h>

namespace symmem::cli {

/// Closes what `open` or the like returned, at the end of a scope. A failure's -1 is allowed.
struct OpenFile {
  explicit OpenFile(int opened) noexcept : descriptor(opened) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (valid()) ::close(descriptor);
  }

  [[nodiscard]] bool valid() const noexcept { return descriptor >= 0; }

  const int descriptor;
};

}  // namespace symmem::cli
