#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "backend/device.hpp"

namespace symmem::experts {

/// The storage of the routes that bring none. A block can be lent again as soon as it comes back:
/// only collectives write to it, and a group's collectives run in order. A graph's do not, so a
/// graph keeps the loan.
class RoutePool : public std::enable_shared_from_this<RoutePool> {
 public:
  /// Starts with the blocks of two overlapped batches, since allocating can wait for the GPU.
  RoutePool(backend::Device& device, std::size_t bytes)
      : device_(device), bytes_(bytes), idle_{allocate(), allocate()}, blocks_(idle_.size()) {}

  /// The loan may end on any thread.
  std::shared_ptr<std::byte> lend() {
    Block block = take();
    std::byte* data = block->data;
    return {data, [pool = shared_from_this(), block = std::move(block)](std::byte*) mutable {
              const std::scoped_lock lock(pool->mutex_);
              pool->idle_.push_back(std::move(block));
            }};
  }

 private:
  using Block = std::shared_ptr<backend::Allocation>;

  [[nodiscard]] Block allocate() const { return device_.allocate(bytes_, MemoryKind::device, {}); }

  Block take() {
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      Block block = std::move(idle_.back());
      idle_.pop_back();
      return block;
    }
    Block block = allocate();
    const std::scoped_lock lock(mutex_);
    idle_.reserve(++blocks_);  // So that a return cannot throw.
    return block;
  }

  backend::Device& device_;
  std::size_t bytes_;
  std::mutex mutex_;
  std::vector<Block> idle_;
  std::size_t blocks_;
};

}  // namespace symmem::experts
