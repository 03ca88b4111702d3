#include "batch.hpp"

#include <pthread.h>

#include <algorithm>
#include <memory>
#include <thread>
#include <utility>

#include "messages.hpp"
#include "result.hpp"

namespace symmem::nccl {

void Batch::add_set_up(const Shared& communicator, Step step) {
  lane_of(communicator).set_up.push_back(std::move(step));
}

void Batch::add_work(const Shared& communicator, cudaStream_t stream, Work work) {
  lane_on(communicator, stream).launches.push_back(std::move(work));
}

void Batch::add_message(const Shared& communicator, cudaStream_t stream, const Send& send) {
  lane_on(communicator, stream).sends.push_back(send);
}

void Batch::add_message(const Shared& communicator, cudaStream_t stream, const Recv& receive) {
  lane_on(communicator, stream).receives.push_back(receive);
}

Batch::Lane& Batch::lane_of(const Shared& communicator) {
  const auto known = std::ranges::find(lanes_, communicator, &Lane::communicator);
  if (known != lanes_.end()) return *known;
  return lanes_.emplace_back(Lane{communicator, {}, {}, {}, {}, {}});
}

Batch::Lane& Batch::lane_on(const Shared& communicator, cudaStream_t stream) {
  Lane& lane = lane_of(communicator);
  if (std::ranges::count(lane.streams, stream) == 0) lane.streams.push_back(stream);
  return lane;
}

void Batch::attempt(const auto& step) {
  try {
    step();
  } catch (...) {
    const std::scoped_lock lock(error_mutex_);
    if (!error_) error_ = std::current_exception();
  }
}

ncclResult_t Batch::run() {
  try {
    plan();
  } catch (...) {
    cancel();
    throw;
  }
  run_set_up();
  run_launches();
  lanes_.clear();
  for (const Step& step : closings_) attempt(step);
  if (error_) std::rethrow_exception(error_);
  return in_progress_ ? ncclInProgress : ncclSuccess;
}

void Batch::cancel() {
  for (const Step& step : cancellations_) attempt(step);
}

void Batch::plan() {
  for (auto lane = lanes_.begin(); lane != lanes_.end(); ++lane) {
    if (!lane->sends.empty() || !lane->receives.empty()) {
      lane->launches.push_back(
          plan_transfer(*lane->communicator, std::move(lane->sends), std::move(lane->receives)));
    }
    for (auto other = lanes_.begin(); other != lane; ++other) require_own_streams(*other, *lane);
  }
}

/// Two ranks may share a GPU, but on one stream the first would wait for the second for ever.
void Batch::require_own_streams(const Lane& one, const Lane& other) {
  const Communicator::Identity& first = one.communicator->identity();
  const Communicator::Identity& second = other.communicator->identity();
  if (first.device != second.device || first.id != second.id || first.rank == second.rank) return;
  if (std::ranges::find_first_of(one.streams, other.streams) == one.streams.end()) return;
  fail(ncclInvalidUsage, "ranks ", first.rank, " and ", second.rank,
       " share a device, so each needs a stream of its own");
}

void Batch::run_set_up() {
  const auto run_lane = [this](const Lane* lane) {
    for (const Step& step : lane->set_up) attempt(step);
  };
  std::vector<std::jthread> threads;
  const Lane* own = nullptr;
  for (const Lane& lane : lanes_) {
    if (lane.set_up.empty()) continue;
    if (own != nullptr) threads.emplace_back(run_lane, own);
    own = &lane;
  }
  if (own != nullptr) run_lane(own);
}

// The lanes take turns. A launch blocks once its stream has enough work waiting, and that work may
// be waiting for another lane's.
void Batch::run_launches() {
  for (std::size_t turn = 0, busy = lanes_.size(); busy != 0; ++turn) {
    busy = 0;
    for (Lane& lane : lanes_) {
      if (turn >= lane.launches.size()) continue;
      ++busy;
      attempt([&] { lane.communicator->launch(lane.streams, std::move(lane.launches[turn])); });
    }
  }
}

namespace {

struct OpenGroup {
  Batch batch;
  int depth = 0;
  std::exception_ptr refusal;
};

// A plain pointer, so that calls still work once the thread's destructors have run.
thread_local OpenGroup* open_group = nullptr;

// The calls of a group that is open at a fork are the parent's to make.
[[maybe_unused]] const int kForkHandler =
    ::pthread_atfork(nullptr, nullptr, [] { open_group = nullptr; });

/// Returns the group if this ends its outermost level.
std::unique_ptr<OpenGroup> end_level() {
  if (open_group == nullptr) fail(ncclInvalidUsage, "this thread has not called ncclGroupStart");
  if (--open_group->depth != 0) return nullptr;
  return std::unique_ptr<OpenGroup>(std::exchange(open_group, nullptr));
}

}  // namespace

ncclResult_t batched(const char* function, const std::function<void(Batch&)>& body) noexcept {
  try {
    if (open_group != nullptr) {
      body(open_group->batch);
      return ncclSuccess;
    }
    Batch batch;
    try {
      body(batch);
    } catch (...) {
      batch.cancel();
      throw;
    }
    return batch.run();
  } catch (...) {
    if (open_group != nullptr && !open_group->refusal) {
      open_group->refusal = std::current_exception();
    }
    return report(function, std::current_exception());
  }
}

}  // namespace symmem::nccl

using namespace symmem::nccl;

extern "C" {

ncclResult_t ncclGroupStart() {
  return guarded(__func__, [] {
    if (open_group == nullptr) open_group = new OpenGroup;
    ++open_group->depth;
  });
}

ncclResult_t ncclGroupEnd() {
  try {
    const std::unique_ptr<OpenGroup> group = end_level();
    if (!group) return ncclSuccess;
    if (!group->refusal) return group->batch.run();
    group->batch.cancel();
    return report(__func__, group->refusal);
  } catch (...) {
    return report(__func__, std::current_exception());
  }
}

ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* /*info*/) {
  return batched(__func__, [](Batch&) {
    if (const std::unique_ptr<OpenGroup> group = end_level()) group->batch.cancel();
    fail(ncclInvalidUsage, "symmem has no model of how long calls take");
  });
}

}  // extern "C"
