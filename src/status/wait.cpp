#include "status/wait.hpp"

#include <utility>

#include "status/clock.hpp"

namespace symmem::status {

void show_waits(const Recorder& recorder, const RankSet& before, const RankSet& after) {
  for (int rank = 0; rank < recorder.size(); ++rank) {
    if (before[rank] != after[rank] && rank != recorder.rank())
      recorder.show_wait(rank, after[rank]);
  }
}

TimedWait::TimedWait(Recorder& recorder, const plan::Signature& call, std::uint64_t number,
                     Arrival arrival)
    : recorder_(recorder),
      call_(call),
      number_(number),
      arrival_(std::move(arrival)),
      began_(now_ns()) {}

void TimedWait::count(const RankSet& absent) {
  constexpr std::int64_t kAwakeNs = 20'000;  // A shorter gap is not worth asking a peer about.
  const std::int64_t now = absent_.any() ? now_ns() : counted_until_;
  const bool was_away = arrival_ && now - counted_until_ > kAwakeNs;
  for (int rank = 0; rank < recorder_.size(); ++rank) {
    if (rank == recorder_.rank()) continue;
    if (absent[rank] && absent_[rank]) {
      recorder_.count_wait(rank, now);
    } else if (absent[rank]) {
      recorder_.begin_wait(rank, now);
    } else if (absent_[rank]) {
      const std::int64_t until = was_away ? arrival_(rank, began_, now) : now;
      recorder_.end_wait(rank, until);
      recorder_.trace_wait(call_, number_, rank, began_, until);
    }
  }
  counted_until_ = now;
  show_waits(recorder_, std::exchange(absent_, absent), absent);
}

SetUpWait::SetUpWait(Recorder* recorder, std::string_view phase) : recorder_(recorder) {
  if (recorder_ == nullptr) return;
  auto& text = recorder_->header().set_up_phase;
  phase = phase.substr(0, text.size() - 1);
  for (std::size_t index = 0; index <= phase.size(); ++index) {
    text.at(index).store(index < phase.size() ? phase[index] : '\0', std::memory_order_relaxed);
  }
  std::get<Header::kSetUp>(recorder_->header().calls).began = cycles();
}

SetUpWait::~SetUpWait() {
  if (recorder_ == nullptr) return;
  update({});
  std::get<Header::kSetUp>(recorder_->header().calls).began = 0;
}

void SetUpWait::update(const RankSet& absent) {
  if (recorder_ != nullptr) show_waits(*recorder_, std::exchange(absent_, absent), absent);
}

}  // namespace symmem::status
