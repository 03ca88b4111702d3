#include <utility>

#include "bootstrap/descriptor_exchange.hpp"

namespace symmem::bootstrap {
namespace {

// The table needs no lock, because the team's rounds order every access to it.
class ThreadExchange final : public DescriptorExchange {
 public:
  ThreadExchange(std::shared_ptr<std::vector<SharedDescriptor>> table, int rank)
      : table_(std::move(table)), rank_(rank) {}

  void submit(std::uint64_t /*round*/, const SharedDescriptor& descriptor) override {
    (*table_)[rank_] = descriptor;
  }

  std::vector<SharedDescriptor> collect(std::uint64_t /*round*/, const RankSet& senders) override {
    std::vector<SharedDescriptor> descriptors;
    for (std::size_t rank = 0; rank < table_->size(); ++rank) {
      if (senders[rank]) descriptors.push_back((*table_)[rank]);
    }
    return descriptors;
  }

  void finish() noexcept override { (*table_)[rank_].reset(); }

 private:
  std::shared_ptr<std::vector<SharedDescriptor>> table_;
  int rank_;
};

}  // namespace

std::unique_ptr<DescriptorExchange> make_thread_exchange(
    std::shared_ptr<std::vector<SharedDescriptor>> table, int rank) {
  return std::make_unique<ThreadExchange>(std::move(table), rank);
}

}  // namespace symmem::bootstrap
