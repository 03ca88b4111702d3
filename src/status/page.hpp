// A rank's status page: memory in which it says who it is and what it is doing, for `symmem top`
// and the trace.
//
// The page is a sealed memory file that the rank keeps open. So the user's other processes find it
// in /proc/PID/fd with no help from the rank, and nothing is left when the rank dies.
#pragma once

#include <cstddef>
#include <span>

#include "os/descriptor.hpp"
#include "os/mapping.hpp"

namespace symmem::status {

class Page {
 public:
  static constexpr const char* kLabel = "symmem-status";

  explicit Page(std::size_t body_bytes);

  /// Where the rank records its calls. It starts as zeros, and is whole pages of memory.
  [[nodiscard]] std::span<std::byte> body() const noexcept { return body_; }

 private:
  os::Descriptor file_;
  os::Mapping mapping_;
  std::span<std::byte> body_;
};

}  // namespace symmem::status
