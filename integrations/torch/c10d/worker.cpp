#include "c10d/worker.hpp"

#include <utility>

#include <c10/util/thread_name.h>

namespace symmem::pytorch::distributed {

Worker::~Worker() {
  const std::scoped_lock lock(queue_->mutex);
  queue_->closed = true;
  queue_->posted.notify_one();
}

Worker::Ticket Worker::post(Task task) {
  std::unique_lock lock(queue_->mutex);
  if (!queue_->served) std::thread([queue = queue_] { queue->serve(); }).detach();
  queue_->served = true;
  Ticket ticket(queue_, queue_->started + queue_->tasks.size());
  queue_->tasks.push_back(std::move(task));
  lock.unlock();
  queue_->posted.notify_one();
  return ticket;
}

bool Worker::becomes_idle(Deadline& deadline) const {
  std::unique_lock lock(queue_->mutex);
  for (; !in_task() && !queue_->idle(); queue_->freed.wait_for(lock, deadline.longest_sleep())) {
    if (deadline.has_passed()) return false;
  }
  return true;
}

void Worker::Ticket::claim() const {
  const std::shared_ptr<Queue> queue = queue_.lock();
  if (!queue) return;
  std::unique_lock lock(queue->mutex);
  if (!queue->busy && queue->started == number_) queue->run_first(lock, /*awaited=*/true);
}

void Worker::Queue::serve() {
  c10::setThreadName("symmem-worker");
  std::unique_lock lock(mutex);
  for (;;) {
    posted.wait(lock, [&] { return tasks.empty() ? closed : !busy; });
    if (tasks.empty()) return;
    run_first(lock, /*awaited=*/false);
  }
}

void Worker::Queue::run_first(std::unique_lock<std::mutex>& lock, bool awaited) {
  Task task = std::move(tasks.front());
  tasks.pop_front();
  ++started;
  busy = true;
  runner = std::this_thread::get_id();
  lock.unlock();
  task(awaited);
  task = nullptr;  // Dropping a tensor can wait for the GIL.
  lock.lock();
  runner = std::thread::id();
  end_turn();
}

void Worker::Queue::end_turn() {
  busy = false;
  (tasks.empty() ? freed : posted).notify_all();
}

Worker::Turn::Turn(Queue& queue) : queue_(queue) {
  std::unique_lock lock(queue.mutex);
  queue.freed.wait(lock, [&] { return queue.idle(); });
  queue.busy = true;
}

Worker::Turn::~Turn() {
  const std::scoped_lock lock(queue_.mutex);
  queue_.end_turn();
}

}  // namespace symmem::pytorch::distributed
