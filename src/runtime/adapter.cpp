#include <symmem/adapter.hpp>

#include <cstdint>
#include <string>
#include <utility>

#include "base/fail.hpp"
#include "os/running_clock.hpp"
#include "runtime/group.hpp"
#include "status/clock.hpp"

namespace symmem {

void fail_group(Group& group, std::string_view reason) {
  runtime::Group::of(group).fail_with({ErrorCode::aborted, std::string(reason), group.rank()});
}

std::string rank_name(std::span<const int> global_ranks, int rank) {
  return RankNames({global_ranks.begin(), global_ranks.end()})(rank);
}

Error as_report(const Group& group, const Error& error) {
  if (std::string_view(error.what()).starts_with("group \"")) return error;
  return runtime::Group::of(group).health().as_report(error);
}

std::shared_ptr<void> waive_hold(Group& group) {
  struct Waiver {
    explicit Waiver(std::shared_ptr<backend::Hold> waived) : hold(std::move(waived)) {}

    std::shared_ptr<backend::Hold> hold;
    backend::Hold::Listener listener{*hold};
  };
  return std::make_shared<Waiver>(runtime::Group::of(group).engine().hold());
}

std::shared_ptr<void> count_wait(const Group& group, int peer) {
  class Wait {
   public:
    Wait(Group group, int peer) : group_(std::move(group)), peer_(peer) {
      recorder_.begin_wait(peer_, status::now_ns());
      recorder_.show_wait(peer_, true);
    }
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;
    ~Wait() {
      recorder_.end_wait(peer_, status::now_ns());
      recorder_.show_wait(peer_, false);
    }

   private:
    Group group_;  // Keeps the recorder.
    int peer_;
    const status::Recorder& recorder_ = runtime::Group::of(group_).recorder();
  };
  require(peer >= 0 && peer < group.size(), "count_wait: ", peer,
          " is not a rank of this group of ", group.size());
  return std::make_shared<Wait>(group, peer);
}

void follow_calls(Group& group, StreamView stream) {
  const runtime::Group& owner = runtime::Group::of(group);
  owner.device().follow(owner.engine().handle(), stream);
}

Timeout running_time() noexcept { return os::RunningClock::now().time_since_epoch(); }

}  // namespace symmem
