#include "top/diagnosis.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace symmem::cli {
namespace {

/// A rank is named if it cost the job this share of the time, and half of what the worst one did.
constexpr double kLeastShare = 0.05;

/// Who waits and is waited for: a process, through all its groups. A rank stands alone if it has no
/// process here, or if its process has several ranks of one group.
struct Worker {
  int process = 0;
  const GroupStatus* group = nullptr;
  int rank = 0;

  friend auto operator<=>(const Worker&, const Worker&) = default;
};

class Workers {
 public:
  explicit Workers(const JobStatus& job) {
    for (const GroupStatus& group : job.groups) {
      std::set<int> seen;
      for (const RankStatus& rank : group.ranks) {
        if (!seen.insert(rank.process).second) threaded_.insert(rank.process);
      }
    }
  }

  [[nodiscard]] Worker at(Place place) const {
    const RankStatus* status = place.status();
    if (status != nullptr && !threaded_.contains(status->process)) return {status->process};
    return {.group = place.group, .rank = place.rank};
  }

 private:
  std::set<int> threaded_;
};

const RankStatus* find_rank(const MachineStatus& machine, const std::string& group_id, int rank) {
  for (const JobStatus& job : machine.jobs) {
    const auto group = std::ranges::find(job.groups, group_id, &GroupStatus::id);
    if (group != job.groups.end()) return group->find(rank);
  }
  return nullptr;
}

/// What a stopped process says is stale: its peer may have come since.
bool is_stuck_on(int peer, const RankStatus& now, const RankStatus& before, Timeout interval) {
  const auto misses = [&](const RankStatus& r) {
    return std::ranges::count(r.waiting_for, peer) != 0;
  };
  // A framework's own wait, such as for PyTorch's `recv` on the host, is in no call.
  const bool same_call =
      now.calls == before.calls && (now.current.empty() || now.current.front().elapsed >= interval);
  return !now.stopped && same_call && misses(before) && misses(now);
}

/// `before` is null for a group that is new.
Rates rates_of(const RankStatus& now, const RankStatus* before, Timeout interval) {
  const std::uint64_t earlier_calls = before != nullptr ? std::min(before->calls, now.calls) : 0;
  Rates rates{static_cast<double>(now.calls - earlier_calls) / interval.count(), {}, {}};
  for (int peer = 0; peer < std::ssize(now.waited_for); ++peer) {
    const Timeout earlier = before != nullptr ? before->waited_for[peer] : Timeout();
    const double share = std::clamp((now.waited_for[peer] - earlier) / interval, 0.0, 1.0);
    const bool stuck = before != nullptr && is_stuck_on(peer, now, *before, interval);
    rates.waited_for.push_back(stuck ? 1 : share);  // The totals leave out set-up calls.
    rates.stuck_on.push_back(stuck);
  }
  return rates;
}

/// Adds up a job's waits by worker.
class Ledger {
 public:
  explicit Ledger(const JobStatus& job) : workers_(job) {}

  void add(const GroupStatus& group, const RankStatus& rank, const Rates& rates) {
    const Worker waiter = workers_.at({&group, rank.rank});
    // One wait can be for several ranks at once.
    accounts_[waiter].waited += std::ranges::max(rates.waited_for);
    for (int peer = 0; peer < group.size; ++peer) {
      const double share = rates.waited_for[peer];
      if (share == 0) continue;
      const Worker awaited = workers_.at({&group, peer});
      Account& account = accounts_[awaited];
      account.awaited_by[waiter] += share;
      if (share > account.worst.share) account.worst = {{&group, peer}, share};
      if (rates.stuck_on[peer]) stuck_[waiter].try_emplace(awaited, Place{&group, rank.rank});
    }
  }

  [[nodiscard]] std::vector<LateRank> late() const {
    std::vector<LateRank> late;
    for (const auto& [worker, account] : accounts_) {
      double awaited = 0;
      for (const auto& [waiter, share] : account.awaited_by) awaited = std::max(awaited, share);
      const double share = std::min(awaited, 1.0) - account.waited;
      if (share >= kLeastShare) late.push_back({account.worst.place, share});
    }
    std::ranges::stable_sort(late, std::greater(), &LateRank::share);
    if (late.empty()) return late;
    const double least = late.front().share / 2;
    std::erase_if(late, [&](const LateRank& rank) { return rank.share < least; });
    return late;
  }

  /// The workers that are stuck on a worker that is, in the end, stuck on them.
  [[nodiscard]] std::vector<Place> deadlock() const {
    std::vector<Place> places;
    for (const auto& [waiter, waits] : stuck_) {
      const std::set<Worker> held_up = stuck_behind(waiter);
      const auto back = std::ranges::find_if(
          waits, [&](const auto& wait) { return held_up.contains(wait.first); });
      if (back != waits.end()) places.push_back(back->second);
    }
    return places;
  }

 private:
  struct Account {
    double waited = 0;
    std::map<Worker, double> awaited_by;
    LateRank worst = {};
  };

  /// The workers whose chain of waits leads to `end`.
  [[nodiscard]] std::set<Worker> stuck_behind(const Worker& end) const {
    std::set<Worker> behind;
    for (std::vector<Worker> next = {end}; !next.empty();) {
      const Worker awaited = next.back();
      next.pop_back();
      for (const auto& [waiter, waits] : stuck_) {
        if (waits.contains(awaited) && behind.insert(waiter).second) next.push_back(waiter);
      }
    }
    return behind;
  }

  Workers workers_;
  std::map<Worker, Account> accounts_;
  std::map<Worker, std::map<Worker, Place>> stuck_;  // Who waits, for whom, and as which rank.
};

}  // namespace

Diagnosis diagnose(const JobStatus& job, const MachineStatus& before, Timeout interval) {
  Ledger ledger(job);
  std::vector<std::vector<Rates>> rates;
  for (const GroupStatus& group : job.groups) {
    std::vector<Rates>& of_group = rates.emplace_back();
    for (const RankStatus& rank : group.ranks) {
      of_group.push_back(rates_of(rank, find_rank(before, group.id, rank.rank), interval));
      ledger.add(group, rank, of_group.back());
    }
  }
  return {&job, std::move(rates), ledger.late(), ledger.deadlock()};
}

}  // namespace symmem::cli
