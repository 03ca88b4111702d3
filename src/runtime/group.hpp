#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include <symmem/group.hpp>

#include "backend/captured_operands.hpp"
#include "backend/device.hpp"
#include "backend/engine.hpp"
#include "base/settings.hpp"
#include "bootstrap/health.hpp"
#include "bootstrap/join.hpp"
#include "os/fork.hpp"
#include "runtime/buffer.hpp"
#include "runtime/buffer_index.hpp"
#include "runtime/group_config.hpp"
#include "runtime/user_collective.hpp"
#include "status/recorder.hpp"

namespace symmem::status {
class Trace;
}

namespace symmem::runtime {

class ScratchSet;

/// One rank's state in a group.
class Group {
 public:
  /// Every collective, signal and transfer starts here, so a forked child's get no further.
  static Group& of(const symmem::Group& group) {
    group.group_->require_own_process();
    return *group.group_;
  }

  /// Collective. Meets the other ranks at `endpoint`, and then does as the constructor does.
  static std::shared_ptr<Group> form(const GroupConfig& config, int rank, int size,
                                     const bootstrap::Endpoint& endpoint);

  /// Collective. Compares the ranks' configurations and joins the back end.
  Group(GroupConfig config, bootstrap::Connection connection);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  virtual ~Group();

  [[nodiscard]] const bootstrap::Member& member() const noexcept { return health_.member(); }
  [[nodiscard]] int rank() const noexcept { return member().rank; }
  [[nodiscard]] int size() const noexcept { return member().size; }
  [[nodiscard]] const std::string& name() const noexcept { return member().group; }
  [[nodiscard]] std::chrono::nanoseconds timeout() const noexcept { return member().timeout; }
  [[nodiscard]] const Settings& settings() const noexcept { return parts_->config.settings; }
  [[nodiscard]] backend::Device& device() const noexcept { return *parts_->config.device; }
  [[nodiscard]] backend::Engine& engine() const noexcept { return *engine_; }
  [[nodiscard]] bootstrap::SharedHealth& health() const noexcept { return health_; }
  [[nodiscard]] bootstrap::Watcher& watcher() const noexcept { return *parts_->connection.watcher; }
  [[nodiscard]] status::Recorder& recorder() const noexcept { return *parts_->recorder; }

  /// Whether its calls only queue kernels, which record them.
  [[nodiscard]] bool queues_calls() const noexcept {
    return engine().target().backend == plan::Backend::gpu;
  }

  /// Whether this is a forked child's copy, and what its calls throw.
  [[nodiscard]] bool inherited() const noexcept { return mark_.inherited(); }
  [[nodiscard, gnu::cold]] static Error fork_error() {
    return {ErrorCode::invalid_argument,
            "a forked child cannot use its parent's group; it must make one of its own"};
  }

  /// Comes first in every call, before anything is locked or stored.
  void require_own_process() const {
    if (inherited()) [[unlikely]] {
      throw fork_error();
    }
  }

  /// Throws the group's fault, if it has one.
  void require_healthy() const {
    if (health_.failed()) [[unlikely]] {
      throw_fault();
    }
  }

  [[nodiscard]] bool is_suspended() const noexcept;

  /// The same, and throws `invalid_argument` if the group is suspended.
  void require_active() const;

  /// Every call passes here on its way to the engine. It does `require_active`.
  void admit(const backend::Call& call);

  /// Follows `admit` for a user's collective, whose kernel has no `KernelId`.
  void note_user_collective(std::uint32_t number) noexcept {
    last_user_collective_.store(number, std::memory_order_relaxed);
  }

  [[nodiscard]] std::string_view last_kernel() const noexcept;

  /// Fails the group with a mistake that the caller is about to throw.
  void fail_with(const bootstrap::Fault& fault) const;

  /// Call this whenever the group's fault is about to reach the program. The work behind a failed
  /// GPU call then runs, unless the group drains only on `abort`.
  void tell() const;

  /// Makes a set-up call for the program, and tells if the group's fault comes out of it.
  template <class SetUp>
  [[nodiscard]] auto perform(const SetUp& set_up) const {
    require_own_process();
    try {
      return set_up();
    } catch (const Error&) {
      if (health_.failed()) tell();
      throw;
    }
  }

  /// Lets that work run now. The group must have failed.
  void drain() const;

  [[nodiscard]] Location locate(const void* data, std::size_t bytes) const {
    return buffers_->locate(data, bytes);
  }

  /// The ranks that share memory with this one, and where one of them is among a buffer's copies.
  [[nodiscard]] virtual std::vector<int> island() const;
  [[nodiscard]] virtual int place_of(int peer) const { return peer; }

  [[nodiscard]] virtual const std::string& topology_reason() const {
    return parts_->membership.topology_reason;
  }

  /// If a link failed at set-up, rank 0 says so, at the level of `settings`.
  void log_fallback(const Settings& settings) const;

  [[nodiscard]] virtual bool has_left(int rank) const { return health_.gone(rank); }

  // Collective, and one at a time.
  /// Succeeds if `call` is the same text on all ranks, and `step` throws on none.
  virtual void agree(std::string_view call, const std::function<void()>& step);
  virtual std::shared_ptr<Buffer> allocate(std::size_t bytes, const BufferOptions& options);
  virtual std::shared_ptr<Buffer> rendezvous(void* data, std::size_t bytes,
                                             const BufferOptions& options);
  virtual std::shared_ptr<Group> split(int color, int key);
  virtual std::shared_ptr<Group> shrink();
  UserCollective load_collective(const UserKernelRequest& request);

  /// A buffer that is the group's own memory. A suspend gives it back if it is `suspendable`.
  virtual std::shared_ptr<Buffer> allocate_scratch(std::size_t bytes, Range transient,
                                                   bool suspendable);

  /// Runs a step of this group's, and throws unless it has succeeded on any other islands too.
  using Everywhere = std::function<void(const std::function<void()>& step)>;
  virtual void suspend();
  virtual void resume();
  void suspend_with(const Everywhere& everywhere);
  void resume_with(const Everywhere& everywhere);

  [[nodiscard]] MemoryUsage memory_usage() const;

  // What `CaptureScope` does.
  void enter_capture_scope();
  CaptureReport end_capture_scope();
  void abandon_capture_scope();

  /// Null outside a capture scope, and where such a scope does nothing.
  [[nodiscard]] backend::CapturedOperands* captured_operands() const noexcept {
    return captured_operands_.load(std::memory_order_relaxed);
  }

 protected:
  /// Local. A group that has the buffers and the scratch of `island`, and runs from `start` to
  /// `stop` on the engine that the subclass tells it to `use`.
  Group(GroupConfig config, const bootstrap::Member& member, const Group& island);
  void use(backend::Engine& engine) noexcept { engine_ = &engine; }
  void start();
  void stop() noexcept;

  static symmem::Group publish(std::shared_ptr<Group> group) {
    return symmem::Group(std::move(group));
  }

  /// For a group of `ranks`, in that order.
  [[nodiscard]] GroupConfig child_config(std::string_view suffix, std::span<const int> ranks) const;

 private:
  /// What queued work needs, and so may outlive the group.
  struct Parts {
    Parts(GroupConfig resolved, bootstrap::Connection joined);

    GroupConfig config;
    bootstrap::Connection connection;
    std::unique_ptr<status::Recorder> recorder;  // Null only if `config` has an error.
    backend::Membership membership;
    std::shared_ptr<status::Trace> trace;  // Null unless SYMMEM_TRACE is set.
  };

  /// The rank leaves when this is destroyed. That cannot wait until the parts go, which is after
  /// all of the process's work: some of it may be waiting to learn that this rank has left.
  /// It keeps the parts, because the watcher polls the engine.
  struct Departure {
    explicit Departure(std::shared_ptr<Parts> left) : parts(std::move(left)) {}
    Departure(const Departure&) = delete;
    Departure& operator=(const Departure&) = delete;
    ~Departure() { parts->connection.watcher.reset(); }

    std::shared_ptr<Parts> parts;
  };

  /// Held for the length of a set-up call, such as `allocate`. Throws the group's fault, and for
  /// any call but `resume` refuses a suspended group.
  class SetUpCall {
   public:
    explicit SetUpCall(Group& group, bool resumes = false)
        : lock_(group.setup_mutex_), call_(group.health_.call_order()) {
      resumes ? group.require_healthy() : group.require_active();
    }

   private:
    std::scoped_lock<std::mutex> lock_;
    bootstrap::CallOrder::SetUpCall call_;
  };

  [[noreturn]] void throw_fault() const;
  [[nodiscard]] bootstrap::Team& team() const noexcept { return *parts_->connection.team; }
  [[nodiscard]] backend::Mapper& mapper() const noexcept { return *parts_->membership.mapper; }

  /// `split`, whose new group has the configuration that `adjust` leaves.
  std::shared_ptr<Group> split_as(int color, int key, void (*adjust)(GroupConfig&));

  /// Collective. Throws if the group must check known answers, and one is wrong.
  void run_self_test();

  /// Collective. The last phase of making a buffer.
  std::shared_ptr<Buffer> adopt(std::string_view call, Buffer::Parts parts);

  /// Collective. Returns once no rank's work uses the group's scratch.
  void quiesce(std::string_view call);

  /// What is left to share or abandon. Null unless the last open scope has been left.
  backend::CapturedOperands* leave_capture_scope();

  os::ProcessMark mark_;
  std::shared_ptr<Parts> parts_;
  std::shared_ptr<Departure> departure_ = std::make_shared<Departure>(parts_);
  bootstrap::SharedHealth& health_;
  backend::Engine* engine_ = nullptr;
  std::atomic<plan::KernelId> last_kernel_ = plan::KernelId::none;
  std::atomic<std::uint32_t> last_user_collective_ = 0;
  std::shared_ptr<BufferIndex> buffers_ = std::make_shared<BufferIndex>();
  std::shared_ptr<ScratchSet> scratch_;
  std::mutex setup_mutex_;
  std::uint64_t buffers_made_ = 0;
  std::mutex capture_mutex_;
  int capture_scopes_ = 0;
  std::thread::id capture_thread_;  // It entered those.
  std::atomic<backend::CapturedOperands*> captured_operands_ = nullptr;
};

/// As a phase's name, this makes ranks that differ in any argument fail, showing both sides.
std::string describe(std::string_view call, std::size_t bytes, const BufferOptions& options);

/// Checks that a timeout is positive, and caps it so that a deadline cannot overflow.
std::chrono::nanoseconds checked_timeout(Timeout timeout);

}  // namespace symmem::runtime
