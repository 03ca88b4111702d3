#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "backend/gpu/driver/scope.hpp"

namespace symmem::gpu {

/// Pages of host memory that kernels can address. The pool only grows.
class PinnedPool {
 public:
  static constexpr std::size_t kPageBytes = 4096;

  explicit PinnedPool(const Driver& driver) : driver_(driver) {}

  /// A zeroed page, which returns to the pool when it is dropped.
  std::shared_ptr<void> take(const PrimaryContext& context);

 private:
  void* pop();
  void push(void* first, std::size_t pages);

  const Driver& driver_;
  std::mutex mutex_;
  std::vector<void*> free_;
};

}  // namespace symmem::gpu
