// Set-up through a key-value store that all ranks reach, such as PyTorch's.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <symmem/attributes.hpp>
#include <symmem/network.hpp>
#include <symmem/stream.hpp>

namespace symmem {

/// Values are bytes. No member may wait for another rank.
class SYMMEM_API Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store();

  virtual void set(const std::string& key, const std::string& value) = 0;
  virtual void remove(const std::string& key) = 0;
  virtual bool has_all(const std::vector<std::string>& keys) = 0;

  /// The values of keys that have all been set.
  virtual std::vector<std::string> get(const std::vector<std::string>& keys) = 0;
};

/// Whether a rank is known to have died or left, so that set-up need not wait for it.
using HasLeft = std::function<bool(int rank)>;

/// An all-gather through keys that start with `prefix`. Ranks must use their all-gathers for one
/// prefix one after another, in the same order. What an earlier one has left in the store does no
/// harm, however it ended. `timeout` bounds each call, and errors name ranks by `global_ranks`.
[[nodiscard]] SYMMEM_API AllGather all_gather_over(std::unique_ptr<Store> store, std::string prefix,
                                                   int rank, int size, Timeout timeout,
                                                   HasLeft has_left = {},
                                                   std::vector<int> global_ranks = {});

}  // namespace symmem
