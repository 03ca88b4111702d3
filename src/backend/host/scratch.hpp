#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include <symmem/arithmetic.hpp>

#include "backend/scratch.hpp"
#include "os/descriptor.hpp"
#include "os/mapping.hpp"
#include "os/memory_file.hpp"

namespace symmem::host {

/// Gives back the transient pages of this rank's file, and stays mapped. A copy of the rest would
/// take as much of the same memory.
class Scratch final : public backend::Scratch {
 public:
  Scratch(const backend::ScratchRequest& request, std::shared_ptr<const os::Descriptor> file)
      : backend::Scratch(request), file_(std::move(file)) {}

  [[nodiscard]] std::size_t suspendable_bytes() const noexcept override { return pages().bytes; }

  void release() noexcept override {
    const auto [offset, length] = pages();
    if (length != 0) os::release_pages(*file_, offset, length);
  }

  void restore(bootstrap::Team& team) override {
    const Range range = pages();
    team.agree("resume",
               [&] { os::reserve_pages(*file_, range.offset, range.bytes, team.size()); });
  }

 private:
  /// The whole pages that are transient.
  [[nodiscard]] Range pages() const noexcept {
    const Range range = transient();
    const std::size_t begin = round_up(range.offset, os::page_size());
    const std::size_t end = round_down(range.offset + range.bytes, os::page_size());
    return {begin, larger(begin, end) - begin};
  }

  std::shared_ptr<const os::Descriptor> file_;
};

}  // namespace symmem::host
