// A barrier in which rank 0 names the ranks that are late. Each rank reports to rank 0 and waits
// for its answer. Those are messages, so a rank that is stuck in a collective counts as late.
#include <algorithm>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include <ATen/ops/empty.h>

#include "c10d/backend.hpp"
#include "c10d/registry.hpp"
#include "deadline.hpp"

namespace symmem::pytorch::distributed {
namespace {

constexpr std::int64_t kBarrierTag = std::int64_t{1} << 32;  // PyTorch's tags have 32 bits.

Message token(Message::Direction direction, int peer) {
  return {direction, at::empty({0}, at::kByte), peer, kBarrierTag};
}

/// The ranks that have not reported in time. `reports` starts with rank 1's. Unless `for_all`, a
/// rank that has left ends the wait.
std::vector<int> await_reports(const std::vector<WorkHandle>& reports, Timeout limit,
                               bool for_all) {
  for (Deadline deadline(limit);; std::this_thread::sleep_for(deadline.pause())) {
    std::vector<int> absent;
    std::vector<int> lost;
    for (int rank = 1; rank <= std::ssize(reports); ++rank) {
      const bool ended = reports[rank - 1]->isCompleted();
      if (ended && reports[rank - 1]->isSuccess()) continue;
      absent.push_back(rank);
      if (ended) lost.push_back(rank);
    }
    if (absent == lost || deadline.has_passed()) return absent;
    if (!for_all && !lost.empty()) return lost;
  }
}

}  // namespace

void Backend::monitoredBarrier(const c10d::BarrierOptions& options, bool wait_for_all) {
  const Shared host = find(kHost);
  const Timeout limit = options.timeout.count() < 0 ? timeout_.load() : options.timeout;
  const Timeout patience = limit + timeout_.load();  // Rank 0 may come late, and then wait.
  translate_for_the_program([&] {
    if (rank_ != 0) {
      host->transfer({token(Message::send, 0), token(Message::receive, 0)}, patience, {})->wait();
      return;
    }
    std::vector<WorkHandle> reports;
    Messages answers;
    for (int peer = 1; peer < size_; ++peer) {
      reports.push_back(host->transfer({token(Message::receive, peer)}, patience, {}));
      answers.push_back(token(Message::send, peer));
    }
    const std::vector<int> absent = await_reports(reports, limit, wait_for_all);
    if (const auto fault = host->status()) throw_fault(*fault);
    if (!absent.empty()) {
      std::string cause = c10::str("monitored_barrier, within ", limit.count(), " s; absent: ");
      for (const int rank : absent) {
        cause += (rank == absent.front() ? "" : ", ") + membership_.name_of(rank);
      }
      host->abort(cause);
      const bool gone = host->has_left(absent.front());
      throw host->groups().report(
          {gone ? ErrorCode::peer_lost : ErrorCode::timeout, cause, absent.front()});
    }
    if (!answers.empty()) host->transfer(std::move(answers), patience, {})->wait();
  });
}

}  // namespace symmem::pytorch::distributed
