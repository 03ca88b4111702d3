#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

namespace symmem {

/// A map of weak pointers: callers with the same key share one value, for as long as any of them
/// holds it.
template <class Key, class Value>
class WeakCache {
 public:
  /// The living value of `key`, or else the `shared_ptr` that `make` returns.
  template <class Make>
  std::shared_ptr<Value> get(const Key& key, const Make& make) {
    const std::scoped_lock lock(mutex_);
    if (entries_.size() > 2 * living_) sweep();
    std::weak_ptr<Value>& entry = entries_[key];
    std::shared_ptr<Value> value = entry.lock();
    if (!value) entry = value = make();
    return value;
  }

  /// Null unless `key` has a living value.
  std::shared_ptr<Value> find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto entry = entries_.find(key);
    return entry == entries_.end() ? nullptr : entry->second.lock();
  }

  /// Replaces the value of `key`, living or not.
  void insert(const Key& key, const std::shared_ptr<Value>& value) {
    const std::scoped_lock lock(mutex_);
    if (entries_.size() > 2 * living_) sweep();
    entries_[key] = value;
  }

 private:
  void sweep() {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    living_ = entries_.size();
  }

  std::mutex mutex_;
  std::map<Key, std::weak_ptr<Value>> entries_;
  std::size_t living_ = 0;  // At the last sweep.
};

}  // namespace symmem
