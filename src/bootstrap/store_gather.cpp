// A store outlives groups and a launcher's attempts, and ranks cannot tell how many of those
// their peers have seen. So an all-gather keeps its keys in a session that rank 0 names at random,
// and the others learn that name through a key that no earlier attempt can have written:
//
//     rank r   sets hello/r to a random name of its own
//     rank 0   sets welcome/<that name> to the session's, and again whenever hello/r changes
//     all      set <session>/<round>/<rank> to their part, and read the others'
#include <symmem/store.hpp>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <thread>
#include <utility>

#include <symmem/adapter.hpp>
#include <symmem/error.hpp>

#include "base/concat.hpp"
#include "base/text.hpp"
#include "os/running_clock.hpp"

namespace symmem {
namespace {

/// No seed of the program's affects it.
std::string random_name() {
  std::random_device source;
  return concat(std::uniform_int_distribution<std::uint64_t>()(source));
}

class StoreSession {
 public:
  StoreSession(std::unique_ptr<Store> store, std::string prefix, int rank, int size,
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
    part_.assign(reinterpret_cast<const char*>(mine.data()), mine.size());
    if (++round_ > 1) {
      post();
    } else if (rank_ == 0) {
      join(own_name_);
    } else {
      store_->set(hello_key(rank_), own_name_);
    }
    await_parts();

    const auto parts = store_->get(part_keys_);
    for (int peer = 0; peer < size_; ++peer) {
      if (parts[peer].size() != mine.size()) {
        throw Error(ErrorCode::mismatch,
                    concat(rank_name(global_ranks_, peer),
                           " is in another set-up call, or runs another version"),
                    peer);
      }
      std::memcpy(all.data() + peer * mine.size(), parts[peer].data(), mine.size());
    }
  }

 private:
  void await_parts() {
    using Clock = os::RunningClock;
    const Clock::time_point start = Clock::now();
    const auto pause = [&] {  // A small share of the wait so far.
      return std::clamp<Timeout>((Clock::now() - start) / 16, std::chrono::microseconds(20),
                                 Clock::kLongestNap);
    };
    for (;; std::this_thread::sleep_for(pause())) {
      // These are read before the parts. A rank that has done its part may since have left, and
      // rank 0 may have gone on to its next session.
      const std::vector<int> gone = ranks_gone();
      const std::string offered = round_ == 1 && rank_ != 0 ? read(welcome_key(own_name_)) : name_;
      if (!name_.empty() && store_->has_all(part_keys_)) return;

      if (offered != name_) {
        join(offered);
        continue;
      }
      if (round_ == 1 && rank_ == 0) welcome_newcomers();
      for (const int peer : gone) {
        if (!lacks(peer)) continue;
        give_up(ErrorCode::peer_lost, peer,
                concat(rank_name(global_ranks_, peer), " has died or left"));
      }
      if (Clock::now() - start < timeout_) continue;
      for (int peer = 0; peer < size_; ++peer) {
        if (!lacks(peer)) continue;
        give_up(ErrorCode::timeout, peer,
                concat("waited ", describe_duration(duration_cast<Clock::duration>(timeout_)),
                       " for ", rank_name(global_ranks_, peer)));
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
      part_keys_[peer] = concat(prefix_, '/', name_, '/', round_, '/', peer);
    }
    store_->set(part_keys_[rank_], part_);
  }

  /// Withdraws this rank's part, so that peers that wait on can meet its next attempt.
  [[noreturn]] void give_up(ErrorCode code, int peer, const std::string& cause) {
    if (!name_.empty()) store_->remove(part_keys_[rank_]);
    throw Error(code, "set-up: " + cause, peer);
  }

  [[nodiscard]] bool lacks(int peer) const {
    return peer != rank_ && (name_.empty() || !store_->has_all({part_keys_[peer]}));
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
    return store_->has_all({key}) ? store_->get({key}).at(0) : std::string();
  }

  [[nodiscard]] std::string hello_key(int rank) const { return concat(prefix_, "/hello/", rank); }
  [[nodiscard]] std::string welcome_key(const std::string& name) const {
    return concat(prefix_, "/welcome/", name);
  }

  std::unique_ptr<Store> store_;
  std::string prefix_;
  int rank_;
  int size_;
  Timeout timeout_;
  HasLeft has_left_;
  std::vector<int> global_ranks_;

  std::string own_name_ = random_name();
  std::string name_;                   // The session's; empty until rank 0 has told it.
  std::vector<std::string> welcomed_;  // On rank 0: the name that each rank was last welcomed by.
  std::uint64_t round_ = 0;
  std::string part_;
  std::vector<std::string> part_keys_;
};

}  // namespace

Store::~Store() = default;

AllGather all_gather_over(std::unique_ptr<Store> store, std::string prefix, int rank, int size,
                          Timeout timeout, HasLeft has_left, std::vector<int> global_ranks) {
  const auto session =
      std::make_shared<StoreSession>(std::move(store), "symmem/" + std::move(prefix), rank, size,
                                     timeout, std::move(has_left), std::move(global_ranks));
  return std::bind_front(&StoreSession::all_gather, session);
}

}  // namespace symmem
