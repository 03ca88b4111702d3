#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "deadline.hpp"

namespace symmem::pytorch::distributed {

/// Runs tasks one at a time and in order. Its thread starts with the first task that is posted.
class Worker {
  struct Queue;

 public:
  /// `awaited` is true if the task runs in a thread that waits for it, through `Ticket::claim`.
  using Task = std::function<void(bool awaited)>;

  /// Stands for a posted task.
  class Ticket {
   public:
    Ticket() = default;

    /// Runs the task in the calling thread, if its turn has come and it has not started. A caller
    /// that would only wait saves two wake-ups, each longer than a small collective.
    void claim() const;

   private:
    friend Worker;
    Ticket(const std::shared_ptr<Queue>& queue, std::uint64_t number)
        : queue_(queue), number_(number) {}

    std::weak_ptr<Queue> queue_;
    std::uint64_t number_ = 0;
  };

  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Posted tasks still run. It does not wait for them: they may need the GIL, which its caller may
  /// hold.
  ~Worker();

  /// The task must not throw.
  Ticket post(Task task);

  /// Runs `step` in the calling thread, after the posted tasks. Within a posted task, at once.
  template <class Step>
  void run(const Step& step) {
    if (in_task()) return step();
    const Turn turn(*queue_);
    step();
  }

  /// Whether the caller is a posted task.
  [[nodiscard]] bool in_task() const noexcept {
    return queue_->runner == std::this_thread::get_id();
  }

  [[nodiscard]] bool becomes_idle(Deadline& deadline) const;

 private:
  struct Queue {
    std::mutex mutex;
    std::condition_variable posted;  ///< Wakes the worker's thread.
    std::condition_variable freed;   ///< Wakes threads that wait for the queue to be idle.
    std::deque<Task> tasks;
    std::uint64_t started = 0;
    std::atomic<std::thread::id> runner;  ///< Of the posted task in progress.
    bool busy = false;
    bool served = false;
    bool closed = false;

    [[nodiscard]] bool idle() const { return !busy && tasks.empty(); }
    void run_first(std::unique_lock<std::mutex>& lock, bool awaited);
    void end_turn();
    void serve();
  };

  class Turn {
   public:
    explicit Turn(Queue& queue);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    Queue& queue_;
  };

  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

}  // namespace symmem::pytorch::distributed
