// A store outlives process groups and torchrun's attempts, and ranks cannot tell how many of those
// their peers have seen. So an all-gather keeps its keys in a session that rank 0 names at random,
// and the others learn that name through a key that no earlier attempt can have written:
//
//     rank r   sets hello/r to a random name of its own
//     rank 0   sets welcome/<that name> to the session's, and again whenever hello/r changes
//     all      set <session>/<round>/<rank> to their part, and read the others'
#include "store.hpp"

#include <cstdint>
#include <cstring>
#include <memory>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include <symmem/adapter.hpp>

#include "deadline.hpp"

namespace symmem::pytorch {
namespace {

class Session {
 public:
  Session(c10::intrusive_ptr<c10d::Store> store, std::string prefix, int rank, int size,
          Timeout timeout, HasLeft has_left, std::vector<int> global_ranks)
      : store_(std::move(store)),
        prefix_(std::move(prefix)),
        rank_(rank),
        size_(size),
        timeout_(timeout),
        has_left_(std::move(has_left)),
        global_ranks_(std::move(global_ranks)),
        welcomed_(size) {}

  void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(mine.data());
    part_.assign(bytes, bytes + mine.size());
    if (++round_ > 1) {
      post();
    } else if (rank_ == 0) {
      join(own_name_);
    } else {
      store_->set(hello_key(rank_), own_name_);
    }
    await_parts();

    const auto parts = store_->multiGet(part_keys_);
    for (int peer = 0; peer < size_; ++peer) {
      if (parts[peer].size() != mine.size()) {
        throw Error(ErrorCode::mismatch,
                    c10::str(rank_name(global_ranks_, peer),
                             " is in another set-up call, or runs another version"),
                    peer);
      }
      std::memcpy(all.data() + peer * mine.size(), parts[peer].data(), mine.size());
    }
  }

 private:
  void await_parts() {
    for (Deadline deadline(timeout_);; std::this_thread::sleep_for(deadline.pause())) {
      // These are read before the parts. A rank that has done its part may since have left, and
      // rank 0 may have gone on to its next session.
      const std::vector<int> gone = ranks_gone();
      const std::string offered = round_ == 1 && rank_ != 0 ? read(welcome_key(own_name_)) : name_;
      if (!name_.empty() && store_->check(part_keys_)) return;

      if (offered != name_) {
        join(offered);
        continue;
      }
      if (round_ == 1 && rank_ == 0) welcome_newcomers();
      for (const int peer : gone) {
        if (!lacks(peer)) continue;
        give_up(ErrorCode::peer_lost, peer,
                c10::str(rank_name(global_ranks_, peer), " has died or left"));
      }
      if (!deadline.has_passed()) continue;
      for (int peer = 0; peer < size_; ++peer) {
        if (!lacks(peer)) continue;
        give_up(ErrorCode::timeout, peer,
                c10::str("waited ", timeout_.count(), " s for ", rank_name(global_ranks_, peer)));
      }
    }
  }

  void welcome_newcomers() {
    for (int peer = 1; peer < size_; ++peer) {
      // Read before `lacks`: a rank that has done its part may be saying hello to the next session.
      const std::string name = read(hello_key(peer));
      if (name == welcomed_[peer] || !lacks(peer)) continue;
      store_->set(welcome_key(name), name_);
      welcomed_[peer] = name;
    }
  }

  void join(const std::string& name) {
    name_ = name;
    post();
  }

  void post() {
    part_keys_.resize(size_);
    for (int peer = 0; peer < size_; ++peer) {
      part_keys_[peer] = c10::str(prefix_, '/', name_, '/', round_, '/', peer);
    }
    store_->set(part_keys_[rank_], part_);
  }

  /// Withdraws this rank's part, so that peers that wait on can meet its next attempt.
  [[noreturn]] void give_up(ErrorCode code, int peer, const std::string& cause) {
    if (!name_.empty()) store_->deleteKey(part_keys_[rank_]);
    throw Error(code, "set-up: " + cause, peer);
  }

  [[nodiscard]] bool lacks(int peer) const {
    return peer != rank_ && (name_.empty() || !store_->check({part_keys_[peer]}));
  }

  [[nodiscard]] std::vector<int> ranks_gone() const {
    std::vector<int> gone;
    for (int peer = 0; has_left_ && peer < size_; ++peer) {
      if (has_left_(peer)) gone.push_back(peer);
    }
    return gone;
  }

  /// Empty if the key has not been set.
  [[nodiscard]] std::string read(const std::string& key) const {
    return store_->check({key}) ? store_->get_to_str(key) : std::string();
  }

  [[nodiscard]] std::string hello_key(int rank) const { return c10::str(prefix_, "/hello/", rank); }
  [[nodiscard]] std::string welcome_key(const std::string& name) const {
    return c10::str(prefix_, "/welcome/", name);
  }

  c10::intrusive_ptr<c10d::Store> store_;
  std::string prefix_;
  int rank_;
  int size_;
  Timeout timeout_;
  HasLeft has_left_;
  std::vector<int> global_ranks_;

  std::string own_name_ = std::to_string(random_number());
  std::string name_;                   // The session's; empty until rank 0 has told it.
  std::vector<std::string> welcomed_;  // On rank 0: the name that each rank was last welcomed by.
  std::uint64_t round_ = 0;
  std::vector<std::uint8_t> part_;
  std::vector<std::string> part_keys_;
};

}  // namespace

AllGather all_gather_over(c10::intrusive_ptr<c10d::Store> store, std::string prefix, int rank,
                          int size, std::optional<Timeout> timeout, HasLeft has_left,
                          std::vector<int> global_ranks) {
  const Timeout limit = timeout.value_or(store->getTimeout());
  const auto session =
      std::make_shared<Session>(std::move(store), "symmem/" + std::move(prefix), rank, size, limit,
                                std::move(has_left), std::move(global_ranks));
  return [session](std::span<const std::byte> mine, std::span<std::byte> all) {
    session->all_gather(mine, all);
  };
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
