#include "bootstrap/watcher.hpp"

#include <atomic>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/log.hpp"
#include "os/exit.hpp"
#include "os/thread.hpp"

namespace symmem::bootstrap {

using Callback = std::function<void(const Error&)>;

class Watcher::Loop {
 public:
  explicit Loop(std::shared_ptr<SharedHealth> health) : health_(std::move(health)) {}

  static void start(const std::shared_ptr<Loop>& loop) {
    loop->thread_ = os::start_thread("symmem-watcher", [loop] { loop->run(); });
    loop->attached_.wait(false);
  }

  void stop() noexcept {
    health_->own_slot().lifeline.leave();
    health_->wake_everyone();
    stopping_ = true;
    doorbell_.ring();
    dropped_by_callback_ ? thread_.detach() : thread_.join();
  }

  [[nodiscard]] bool has_news() const noexcept { return health_->failed() && !alarmed_; }

  void alarm() noexcept {
    alarmed_ = true;
    doorbell_.ring();
  }

  void log_fault() noexcept {
    const std::optional<Error> fault = health_->error();
    if (fault && !logged_.exchange(true)) report(concat(fault->code(), ": ", fault->what()));
  }

  void add(Callback callback) {
    const std::scoped_lock lock(queue_mutex_);
    queue_.push_back(std::move(callback));
    doorbell_.ring();
  }

  void cancel_callbacks() noexcept {
    std::vector<Callback> cancelled;
    {
      const std::scoped_lock lock(queue_mutex_);
      cancelled.swap(queue_);
    }
    if (std::this_thread::get_id() == id_) {
      dropped_by_callback_ = true;  // The callback may never return, so `stop` must not join.
    } else {
      const std::scoped_lock wait_for_callback(calling_mutex_);
    }
  }

 private:
  void run() {
    os::Lifeline& lifeline = health_->own_slot().lifeline;
    id_ = std::this_thread::get_id();
    lifeline.take(health_->control().locks(), health_->member().rank);
    attached_ = true;
    attached_.notify_one();
    for (std::uint32_t armed = doorbell_.arm(); !stopping_; armed = doorbell_.arm()) {
      if (alarmed_) announce(*health_->error());
      doorbell_.sleep(armed);
    }
    lifeline.let_go();
  }

  /// Callbacks stop at exit, because they may call into an interpreter that is being torn down.
  void announce(const Error& fault) {
    log_fault();
    while (!os::is_exiting() && call_next(fault)) {
    }
  }

  bool call_next(const Error& fault) {
    const std::scoped_lock calling(calling_mutex_);
    Callback callback;
    {
      const std::scoped_lock lock(queue_mutex_);
      if (queue_.empty()) return false;
      callback = std::move(queue_.front());
      queue_.erase(queue_.begin());
    }
    try {
      callback(fault);
    } catch (const std::exception& error) {
      report(concat(health_->member(), ": an on_fault callback threw: ", error.what()));
    }
    return true;
  }

  void report(std::string_view line) const noexcept {
    if (health_->member().log >= LogLevel::fault) write_log(line);
  }

  std::shared_ptr<SharedHealth> health_;
  std::thread thread_;
  std::thread::id id_;
  os::Doorbell doorbell_;
  std::atomic<bool> attached_ = false;
  std::atomic<bool> alarmed_ = false;
  std::atomic<bool> logged_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> dropped_by_callback_ = false;

  std::mutex calling_mutex_;  // Held while a callback runs.
  std::mutex queue_mutex_;
  std::vector<Callback> queue_;
};

Watcher::Watcher(std::shared_ptr<SharedHealth> health)
    : loop_(std::make_shared<Loop>(std::move(health))) {
  Loop::start(loop_);
}

Watcher::~Watcher() {
  ticker_.reset();
  if (poll_ && !os::is_exiting()) {
    poll_();  // Peers must hear of a kernel's fault before they see this rank leave.
    log_fault();
  }
  loop_->stop();
}

void Watcher::start_polling(std::function<void()> poll) {
  poll_ = std::move(poll);
  ticker_->start([this] { tick(); });
}

void Watcher::tick() {
  poll_();
  if (!loop_->has_news()) return;
  poll_();  // The device must have heard of the fault before a callback waits for it.
  loop_->alarm();
}

void Watcher::log_fault() noexcept { loop_->log_fault(); }

void Watcher::on_fault(Callback callback) { loop_->add(std::move(callback)); }

void Watcher::cancel_callbacks() noexcept { loop_->cancel_callbacks(); }

}  // namespace symmem::bootstrap
