// The ways to make a group that has no parent group.
#include <algorithm>
#include <atomic>
#include <climits>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "bootstrap/attempt.hpp"
#include "bootstrap/launcher.hpp"
#include "os/machine.hpp"
#include "os/thread.hpp"
#include "runtime/group.hpp"
#include "runtime/islands/discovery.hpp"

namespace symmem {
namespace {

using bootstrap::Reach;
using runtime::GroupConfig;

/// Keeps the error that caused the others, when ranks in several threads fail together.
class FirstCause {
 public:
  [[nodiscard]] bool any() const {
    const std::scoped_lock lock(mutex_);
    return static_cast<bool>(error_);
  }

  template <class Call>
  void watch(const Call& call) noexcept {
    try {
      call();
    } catch (const Error& error) {
      note(/*echo=*/error.code() == ErrorCode::aborted || error.code() == ErrorCode::peer_lost);
    } catch (...) {
      note(/*echo=*/false);
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void note(bool echo) {
    const std::scoped_lock lock(mutex_);
    if (error_ && (echo || !echo_)) return;
    error_ = std::current_exception();
    echo_ = echo;
  }

  mutable std::mutex mutex_;
  std::exception_ptr error_;
  bool echo_ = false;
};

/// A group of one gets a unique address, so that it cannot collide with the process's earlier
/// groups.
std::string address_of(const bootstrap::Launch& launch) {
  return launch.size == 1 ? bootstrap::address_from(os::random_token()) : launch.address();
}

void throw_if(const std::function<bool()>& cancelled, int rank) {
  if (cancelled && cancelled()) fail(ErrorCode::aborted, "rank ", rank, " was cancelled");
}

}  // namespace

// All of a job's groups form at one address, one after the other. Ranks therefore need not agree on
// how many calls, failed or not, came before.
Group Group::from_environment(Device device, const GroupOptions& options,
                              const std::function<bool()>& cancelled) {
  static std::atomic<int> made = 0;  // Only for the default name.
  const auto launch = bootstrap::Launch::detect();
  launch.require_certain();
  const int number = made;
  const GroupConfig config = GroupConfig::resolve(*device.device_, options,
                                                  number == 0 ? "world" : concat("world-", number));
  if (launch.spans_machines) {
    fail(ErrorCode::unsupported,
         "this job spans machines; make its group with Group::from_network, ",
         "or for GPUs on one fabric with Group::from_all_gather");
  }
  const bootstrap::Member member = config.member(launch.rank, launch.size);
  const std::string address = address_of(launch);
  log(config.settings, LogLevel::setup, member, ": found ", launch.launcher,
      "; the bootstrap socket is @", address);

  const bootstrap::Attempt attempt(address, launch.rank);
  const auto check = [&] {
    if (attempt.superseded()) fail(ErrorCode::aborted, "a later call has taken this one's place");
    throw_if(cancelled, launch.rank);
  };
  try {
    Group group(
        runtime::Group::form(config, launch.rank, launch.size, {Reach::machine, address, check}));
    ++made;
    return group;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::timeout) throw;
    // A rank that never comes has most often been given other variables.
    throw Error(error.code(),
                concat(error.what(), "; this process has ", launch.variables, ", and its job is ",
                       printable(launch.job)),
                error.peer());
  }
}

Group Group::from_job(Device device, int rank, int size, std::string_view job,
                      const GroupOptions& options, const std::function<bool()>& cancelled) {
  require(!job.empty(), "from_job: the job's text is empty");
  const std::string address = address_of({.size = size, .job = concat("text=", job)});
  const bootstrap::Attempt attempt(address, rank);
  const auto check = [&] { throw_if(cancelled, rank); };
  return Group(
      runtime::Group::form(GroupConfig::resolve(*device.device_, options, "job"), rank, size,
                           {Reach::machine, address, check, /*shared_with_other_jobs=*/false}));
}

Group Group::from_all_gather(Device device, int rank, int size, AllGather all_gather,
                             const GroupOptions& options) {
  require(static_cast<bool>(all_gather), "from_all_gather: the all-gather is empty");
  return Group(islands::connect(GroupConfig::resolve(*device.device_, options, "group"),
                                {rank, size, std::move(all_gather), nullptr}));
}

Group Group::from_network(Device device, Network network, const GroupOptions& options) {
  require(network.all_gather && network.exchange,
          "from_network: the network needs both all_gather and exchange");
  return Group(islands::connect(GroupConfig::resolve(*device.device_, options, "group"),
                                std::move(network)));
}

std::vector<Group> Group::for_threads(std::span<const Device> devices,
                                      const GroupOptions& options) {
  require(!devices.empty(), "for_threads: there are no devices");
  const int size = static_cast<int>(std::min<std::size_t>(devices.size(), INT_MAX));
  std::vector<GroupConfig> configs;
  for (const Device device : devices) {
    configs.push_back(GroupConfig::resolve(*device.device_, options, "threads"));
    configs.back().rethrow_error();
    (void)configs.back().member(0, size);
  }

  FirstCause cause;
  const bootstrap::Endpoint endpoint{Reach::process, bootstrap::address_from(os::random_token()),
                                     [&] {
                                       if (cause.any())
                                         fail(ErrorCode::aborted, "another rank failed");
                                     }};
  std::vector<std::shared_ptr<runtime::Group>> ranks(size);
  const auto form = [&](int rank) {
    cause.watch([&] { ranks[rank] = runtime::Group::form(configs[rank], rank, size, endpoint); });
  };
  // Set-up is collective, so each rank needs a thread for it.
  std::vector<std::thread> threads;
  threads.reserve(size);
  cause.watch([&] {
    for (int rank = 1; rank < size; ++rank) {
      threads.push_back(os::start_thread("symmem-setup", [&form, rank] { form(rank); }));
    }
    form(0);
  });
  for (std::thread& thread : threads) thread.join();
  cause.rethrow();

  std::vector<Group> groups;
  groups.reserve(size);
  for (auto& rank : ranks) groups.push_back(Group(std::move(rank)));
  return groups;
}

}  // namespace symmem
