#pragma once

#include <atomic>
#include <climits>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <ranges>
#include <type_traits>
#include <utility>
#include <vector>

#include "result.hpp"

namespace symmem::nccl {

/// Values that the C API names by handles. A handle is a serial number, never an address, so one
/// that is stale or belongs to another table is an error.
template <class Handle, class Value>
class Handles {
 public:
  explicit Handles(const char* complaint) : complaint_(complaint) {}

  Handle add(Value value) {
    const Handle handle = next();
    const std::scoped_lock lock(mutex_);
    values_.insert_or_assign(handle, std::move(value));
    return handle;
  }

  Value get(Handle handle) const {
    const std::scoped_lock lock(mutex_);
    return find(handle)->second;
  }

  [[nodiscard]] std::optional<Value> try_get(Handle handle) const {
    const std::scoped_lock lock(mutex_);
    const auto found = values_.find(handle);
    if (found == values_.end()) return std::nullopt;
    return found->second;
  }

  [[nodiscard]] std::vector<Value> all() const {
    const std::scoped_lock lock(mutex_);
    const auto values = std::views::values(values_);
    return {values.begin(), values.end()};
  }

  Value take(Handle handle) {
    const std::scoped_lock lock(mutex_);
    return std::move(values_.extract(find(handle)).mapped());
  }

 private:
  static Handle next() {
    static std::atomic<std::uintptr_t> serial = 0;
    if constexpr (std::is_pointer_v<Handle>) {
      return reinterpret_cast<Handle>(++serial * alignof(std::max_align_t));
    } else {
      return static_cast<Handle>(ncclNumOps + serial++ % (ncclMaxRedOp - ncclNumOps));
    }
  }

  auto find(Handle handle) const {
    const auto found = values_.find(handle);
    require(found != values_.end(), complaint_);
    return found;
  }

  const char* complaint_;
  mutable std::mutex mutex_;
  std::map<Handle, Value> values_;
};

}  // namespace symmem::nccl
