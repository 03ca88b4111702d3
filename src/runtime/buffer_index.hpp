#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "backend/engine.hpp"

namespace symmem::runtime {

class Buffer;
struct Origin;

/// Where a range of this rank's memory lies within a symmetric buffer.
struct Location {
  Operand operand;  // `operand.buffer` is 0 if it lies in none.
  /// The caller's memory can outlive a buffer made of it, which another thread may drop at any
  /// time. Hold this until the call is queued.
  std::shared_ptr<const Buffer> pin = {};
};

/// The living buffers of one rank of one group, by address. They may overlap.
/// Every member may be called from any thread.
class BufferIndex {
 public:
  void insert(const std::shared_ptr<Buffer>& buffer);
  void erase(const Buffer& buffer) noexcept;

  [[nodiscard]] Location locate(const void* data, std::size_t bytes) const;

  /// The newest buffer that a rendezvous like this made, or null.
  [[nodiscard]] std::shared_ptr<Buffer> find(const Origin& origin) const;

  /// Of all the buffers that are not scratch.
  [[nodiscard]] std::size_t allocated_bytes() const;

 private:
  struct Entry {
    std::uintptr_t begin;
    std::uintptr_t end;
    std::uintptr_t max_end;  // The highest `end` up to this entry: where a search backwards stops.
    const Buffer* buffer;    // Valid while the entry exists, even once `owner` has expired.
    std::weak_ptr<Buffer> owner;
  };

  using Iterator = std::vector<Entry>::const_iterator;

  [[nodiscard]] Iterator first_after(std::uintptr_t address) const noexcept;
  void update_max_ends() noexcept;

  mutable std::mutex mutex_;
  std::vector<Entry> entries_;  // By `begin`, and then from old to new.
};

}  // namespace symmem::runtime
