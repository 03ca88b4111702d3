// The kinds of host memory.
#pragma once

#include <cstddef>
#include <memory>

#include "backend/device.hpp"
#include "backend/window.hpp"
#include "os/descriptor.hpp"
#include "os/mapping.hpp"

namespace symmem::host {

std::shared_ptr<backend::Allocation> allocate_plain(std::size_t bytes);
std::shared_ptr<backend::Allocation> allocate_locked(std::size_t bytes);
std::shared_ptr<backend::Allocation> lock_pages(void* data, std::size_t bytes);

/// Memory that other processes can map.
struct File {
  std::shared_ptr<const os::Descriptor> descriptor;
  backend::AllocationId id = {};
  std::size_t bytes = 0;

  /// `ranks` processes may be doing this at once.
  static File create(std::size_t bytes, int ranks = 1);
};

/// A `File` as its owner has it mapped. While it exists, `containing` finds it by address.
class Shareable final : public backend::Allocation {
 public:
  static std::shared_ptr<Shareable> allocate(std::size_t bytes);

  /// `file` is already at `data`, within `mapping`.
  static std::shared_ptr<Shareable> adopt(File file, std::shared_ptr<os::Mapping> mapping,
                                          std::byte* data);

  /// The allocation that holds the whole range. Throws, with the reason, if there is none.
  static std::shared_ptr<Shareable> containing(const void* data, std::size_t bytes);

  Shareable(const Shareable&) = delete;
  Shareable& operator=(const Shareable&) = delete;
  ~Shareable() override;

  [[nodiscard]] const File& file() const noexcept { return file_; }

 private:
  Shareable() = default;

  File file_;
  std::shared_ptr<os::Mapping> mapping_;
};

}  // namespace symmem::host
