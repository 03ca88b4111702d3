#include "store.hpp"

#include <memory>
#include <random>
#include <utility>
#include <vector>

namespace symmem::pytorch {
namespace {

class WrappedStore final : public Store {
 public:
  explicit WrappedStore(c10::intrusive_ptr<c10d::Store> store) : store_(std::move(store)) {}

  void set(const std::string& key, const std::string& value) override { store_->set(key, value); }
  void remove(const std::string& key) override { store_->deleteKey(key); }
  bool has_all(const std::vector<std::string>& keys) override { return store_->check(keys); }

  std::vector<std::string> get(const std::vector<std::string>& keys) override {
    std::vector<std::string> values;
    for (const auto& bytes : store_->multiGet(keys)) {
      values.emplace_back(bytes.begin(), bytes.end());
    }
    return values;
  }

 private:
  c10::intrusive_ptr<c10d::Store> store_;
};

}  // namespace

AllGather all_gather_over(c10::intrusive_ptr<c10d::Store> store, std::string prefix, int rank,
                          int size, std::optional<Timeout> timeout, HasLeft has_left,
                          std::vector<int> global_ranks) {
  const Timeout limit = timeout.value_or(store->getTimeout());
  return symmem::all_gather_over(std::make_unique<WrappedStore>(std::move(store)),
                                 std::move(prefix), rank, size, limit, std::move(has_left),
                                 std::move(global_ranks));
}

Group group_from_store(c10::intrusive_ptr<c10d::Store> store, std::string prefix, int rank,
                       int size, Device device, const GroupOptions& options, HasLeft has_left) {
  return Group::from_all_gather(
      device, rank, size,
      all_gather_over(std::move(store), std::move(prefix), rank, size, options.timeout,
                      std::move(has_left), options.global_ranks),
      options);
}

std::uint64_t random_number() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

}  // namespace symmem::pytorch
