// Set-up calls and collectives form one sequence, but synchronise through different memory. So a
// rank in `allocate` and a rank in `all_reduce` would wait for each other until the deadline.
//
// Each rank therefore counts its collectives, and publishes the count in its slot. A rank that
// waits in set-up for a peer with a higher count reports a mismatch. It reports nothing if the wait
// could still end, that is, if either rank:
//
// - makes these calls from several threads, one of which may yet make the missing call;
// - may replay a graph, whose collectives are not counted.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>

#include "bootstrap/control.hpp"
#include "os/running_clock.hpp"
#include "os/thread.hpp"
#include "plan/signature.hpp"

namespace symmem::bootstrap {

class CallOrder {
 public:
  /// Held by a thread for the length of a set-up call.
  class SetUpCall {
   public:
    explicit SetUpCall(CallOrder& order) noexcept;
    SetUpCall(const SetUpCall&) = delete;
    SetUpCall& operator=(const SetUpCall&) = delete;
    ~SetUpCall();

   private:
    CallNotice& notice_;
  };

  /// Looks for such a mismatch during one wait of a set-up call.
  class Check {
   public:
    Check(const CallOrder& order, std::string_view call, const RankNames& names)
        : order_(order), call_(call), names_(names) {}

    /// Call it on every tick.
    [[nodiscard]] std::optional<Fault> mismatch_with(const RankSet& absent);

   private:
    const CallOrder& order_;
    std::string_view call_;
    const RankNames& names_;
    RankSet suspects_;
    os::RunningClock::time_point since_;
  };

  CallOrder(const Control& control, int rank)
      : control_(control), notice_(control.slot(rank).calls) {}

  /// Records that this thread makes set-up calls or collectives.
  void note_caller() noexcept {
    const os::ThreadId caller = os::this_thread_id();
    if (caller != last_caller_.load(std::memory_order_relaxed)) [[unlikely]] {
      change_caller(caller);
    }
  }

  /// On the hot path: it stores only to this rank's private memory.
  void note_collective(const plan::Signature& signature) noexcept {
    note_caller();
    latest_.store(signature);
    // Pairs with the load in `publish`. The caller orders a group's collectives.
    collectives_.store(collectives_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  /// Publishes the count to the peers. Call it on every tick, from one thread.
  void publish(bool may_replay) noexcept;

 private:
  void change_caller(os::ThreadId caller) noexcept;

  /// Whether this rank makes its calls from one thread and replays no graph, so that it can start
  /// no collective before its current call ends.
  [[nodiscard]] bool is_sequential() const noexcept;

  const Control& control_;
  CallNotice& notice_;
  std::atomic<std::uint64_t> collectives_ = 0;
  plan::SignatureCell latest_;
  std::atomic<os::ThreadId> last_caller_ = 0;
  std::atomic<os::ThreadId> other_caller_ = 0;  // An earlier caller, preferably one that is alive.
  std::atomic<bool> may_replay_ = false;
  std::uint64_t published_ = 0;
};

}  // namespace symmem::bootstrap
