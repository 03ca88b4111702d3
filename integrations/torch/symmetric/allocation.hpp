#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <symmem/buffer.hpp>
#include <symmem/memory.hpp>

#include "c10d/fork_guard.hpp"
#include "symmetric/ordered_group.hpp"

namespace symmem::pytorch::symmetric {

/// An allocation, as the ranks of one process group have mapped it.
struct Mapping {
  std::string group_name;
  std::shared_ptr<OrderedGroup> ordered;
  Buffer buffer;
};

/// One allocation, and its mappings. Its tensor and its handles own it together.
class Allocation {
 public:
  Allocation(c10::Device device, std::size_t bytes, std::optional<std::string> default_group);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return bytes_; }
  [[nodiscard]] c10::Device device() const noexcept { return device_; }
  [[nodiscard]] const std::optional<std::string>& default_group() const noexcept {
    return default_group_;
  }

  /// Collective the first time for each process group. The result lasts as long as the allocation.
  const Mapping& share(const std::string& group_name);

 private:
  c10::Device device_;
  std::size_t bytes_;
  std::optional<std::string> default_group_;
  distributed::ForkGuard fork_guard_;  // A forked child cannot wait for the device.
  std::optional<Memory> memory_;
  std::byte* data_;

  std::mutex mutex_;
  std::list<Mapping> mappings_;
};

}  // namespace symmem::pytorch::symmetric
