#include "runtime/islands/waits.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "status/clock.hpp"

namespace symmem::islands {

using status::now_ns;

Waits::Exchange::Exchange(Waits& waits, std::vector<int> peers, const backend::Call* transfer)
    : recorder_(waits.whole_), peers_(std::move(peers)), transfer_(transfer), began_(now_ns()) {
  for (const int peer : peers_) recorder_.show_wait(peer, true);
  if (is_charged()) recorder_.begin_wait(peers_.front(), began_);
}

Waits::Exchange::~Exchange() {
  for (const int peer : peers_) recorder_.show_wait(peer, false);
  if (!is_charged()) return;
  const std::int64_t now = now_ns();
  recorder_.end_wait(peers_.front(), now);
  recorder_.trace_wait(transfer_->signature, 0, peers_.front(), began_, now);
}

bool Waits::Exchange::is_charged() const {
  return transfer_ != nullptr && !peers_.empty() &&
         std::ranges::count(peers_, peers_.front()) == std::ssize(peers_);
}

Waits::Waits(const plan::IslandMap& map, status::Recorder& whole, const runtime::Group& island)
    : map_(map),
      neighbours_(map.members(map.home())),
      whole_(whole),
      island_(island),
      taken_ns_(neighbours_.size()),
      awaited_(neighbours_.size()),
      settled_at_(now_ns()) {}

void Waits::refresh() {
  const std::scoped_lock lock(mutex_);
  if (!in_collective_) charge_neighbours();
  for (int place = 0; place < island_.size(); ++place) {
    const bool awaited = island_.recorder().peer(place).waiters > 0;
    if (awaited != awaited_[place]) whole_.show_wait(neighbours_[place], awaited);
    awaited_[place] = awaited;
  }
}

void Waits::begin_agreement() {
  const std::scoped_lock lock(mutex_);
  charge_neighbours();
  in_collective_ = true;
  began_ = now_ns();
  waited_ns_ = 0;
}

Waits::Arrival Waits::arrival() {
  const std::scoped_lock lock(mutex_);
  const std::vector<std::int64_t> waits = take_island_waits();
  const auto longest = std::ranges::max_element(waits);  // This rank's own 0, if all are.
  waited_ns_ = *longest;
  ready_at_ = now_ns();
  return {neighbours_[longest - waits.begin()], ready_at_ - settled_at_};
}

void Waits::settle(const Arrival& last) {
  settled_at_ = now_ns();
  waited_ns_ += settled_at_ - ready_at_;
  verdict().store(last.last_rank + 1, std::memory_order_relaxed);  // The meeting publishes it.
}

void Waits::end_agreement(const plan::Signature& call, std::uint64_t number) {
  const std::scoped_lock lock(mutex_);
  const std::vector<std::int64_t> waits = take_island_waits();
  const std::int64_t waited =
      std::min(std::reduce(waits.begin(), waits.end(), waited_ns_), now_ns() - began_);
  // On a fabric, the first rank may be on another machine, where its verdict stays.
  const int known = verdict().load(std::memory_order_relaxed);
  const int last = known != 0 ? known - 1 : neighbours_.front();
  if (number == 0 || last == map_.rank()) return;
  whole_.add_wait(last, waited);
  whole_.trace_wait(call, number, last, began_, began_ + waited);
}

// What a rank waits for once all have arrived is the call's own work, much of it on the network.
void Waits::end_collective() {
  const std::scoped_lock lock(mutex_);
  take_island_waits();
  in_collective_ = false;
}

std::vector<std::int64_t> Waits::take_island_waits() {
  island_.recorder().refresh();
  std::vector<std::int64_t> waits(taken_ns_.size());
  for (int place = 0; place < island_.size(); ++place) {
    const std::int64_t total = island_.recorder().peer(place).waited_ns;
    waits[place] = total - std::exchange(taken_ns_[place], total);
  }
  return waits;
}

void Waits::charge_neighbours() {
  for (int place = 0; const std::int64_t waited : take_island_waits()) {
    whole_.add_wait(neighbours_[place++], waited);
  }
}

std::atomic<int>& Waits::verdict() const {
  return island_.health().control().slot(0).last_to_arrive;
}

}  // namespace symmem::islands
