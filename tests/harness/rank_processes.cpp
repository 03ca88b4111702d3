#include "harness/rank_processes.hpp"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <thread>
#include <utility>

#include "base/concat.hpp"

namespace symmem::test {
namespace {

using Clock = std::chrono::steady_clock;

/// Later failures are nearly always caused by the first.
constexpr int kFailuresShown = 3;

/// How long ranks may make no progress before they are killed. By then every wait in the library
/// has timed out, so no kernel is running.
Timeout patience(const Layout& layout) { return 3 * layout.timeout; }

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

void send_job(const os::Descriptor& socket, const Job& job) {
  ::send(socket.get(), &job, sizeof job, MSG_NOSIGNAL);  // `take_report` notices a dead rank.
}

/// A stray `SIGCONT` would cancel the stop that LeakSanitizer waits for as the process exits.
void continue_if_stopped(pid_t process) {
  siginfo_t stop{};
  if (::waitid(P_PID, process, &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid == process) {
    ::kill(process, SIGCONT);
  }
}

/// Returns the wait status, having killed the process if it would not end.
int wait_for_exit(pid_t process, Timeout at_most) {
  const auto deadline = Clock::now() + at_most;
  int status = 0;
  while (::waitpid(process, &status, WNOHANG) == 0) {
    continue_if_stopped(process);
    if (Clock::now() > deadline) ::kill(process, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return status;
}

}  // namespace

RankProcesses::RankProcesses(const Layout& layout)
    : layout_(layout), channel_(layout.ranks), members_(static_cast<std::size_t>(layout.ranks)) {}

RankProcesses::~RankProcesses() { stop(); }

std::optional<std::string> RankProcesses::start() {
  const int per_process = layout_.as == As::threads ? layout_.ranks : 1;
  for (int rank = 0; rank < layout_.ranks; rank += per_process) {
    if (members_[rank].process == 0) spawn(rank, per_process);
  }
  await_reports();
  return std::exchange(skip_reason_, std::nullopt);
}

void RankProcesses::run(const Body& body, int round) {
  if (const auto reason = start()) {
    stop();
    GTEST_SKIP() << *reason;
  }
  if (failures_ == 0) {
    channel_.clear();
    for (Member& member : members_) {
      member.busy = true;
      send_job(member.socket, {&body, round, fresh_});
    }
    fresh_ = false;
    await_reports();
  }
  if (failures_ != 0) stop();
  for (int rank = 0; rank < layout_.ranks; ++rank) {
    if (members_[rank].dying) reap(rank);
  }
  if (const auto reason = std::exchange(skip_reason_, std::nullopt)) GTEST_SKIP() << *reason;
}

void RankProcesses::stop() {
  for (const Member& member : members_) send_job(member.socket, {});
  for (int rank = 0; rank < layout_.ranks; ++rank) reap(rank);
  failures_ = 0;
}

void RankProcesses::spawn(int first_rank, int count) {
  std::vector<os::Descriptor> far_ends;
  for (int rank = first_rank; rank < first_rank + count; ++rank) {
    std::array<int, 2> ends{};
    checked(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
    members_[rank] = {.socket = os::Descriptor(ends[0]), .busy = true};
    far_ends.emplace_back(ends[1]);
  }
  fresh_ = true;
  std::fflush(nullptr);  // Or the child would print it again.
  const pid_t process = checked(::fork(), "fork");
  if (process != 0) {
    for (int rank = first_rank; rank < first_rank + count; ++rank) members_[rank].process = process;
    return;
  }
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  members_.clear();
  std::vector<int> sockets(far_ends.size());
  std::ranges::transform(far_ends, sockets.begin(), &os::Descriptor::get);
  serve(layout_, channel_, first_rank, sockets);
}

void RankProcesses::await_reports() {
  std::uint64_t progress = channel_.progress();
  auto last_change = Clock::now();
  while (std::ranges::any_of(members_, &Member::busy)) {
    std::vector<pollfd> sockets;
    sockets.reserve(members_.size());
    for (const Member& member : members_) {
      sockets.push_back({member.busy ? member.socket.get() : -1, POLLIN, 0});
    }
    ::poll(sockets.data(), sockets.size(), /*timeout=*/500);
    if (const auto now = channel_.progress(); std::exchange(progress, now) != now) {
      last_change = Clock::now();
    }
    for (int rank = 0; rank < layout_.ranks; ++rank) {
      Member& member = members_[rank];
      if (sockets[rank].revents != 0) {
        take_report(rank);
      } else if (member.busy && Clock::now() - last_change > patience(layout_)) {
        fail(rank, "it hangs, and is killed");
        ::kill(member.process, SIGKILL);
        member.busy = false;
      }
    }
  }
}

void RankProcesses::take_report(int rank) {
  Member& member = members_[rank];
  Report report;
  if (::recv(member.socket.get(), &report, sizeof report, 0) != sizeof report) {
    fail(rank, "its process ended in the middle of the test");
    report = {.kind = Report::Kind::done};
  }
  switch (report.kind) {
    case Report::Kind::failure:
      fail(rank, report.text.data(), report.file.data(), report.line);
      return;
    case Report::Kind::skip:
    case Report::Kind::no_device: skip_reason_ = report.text.data(); return;
    case Report::Kind::dying: member.dying = true; break;
    case Report::Kind::done: break;
  }
  member.busy = false;
  if (failures_ == 0) return;

  // Peers may be waiting for this rank. Once it has left its groups, they stop.
  channel_.abandon();
  for (const Member& other : members_) {
    if (!other.busy) send_job(other.socket, {});
    continue_if_stopped(other.process);
  }
}

void RankProcesses::fail(int rank, const std::string& text, const char* file, int line) {
  if (++failures_ <= kFailuresShown) {
    ADD_FAILURE_AT(file, line) << "on rank " << rank << " of " << layout_.ranks << ": " << text;
  }
}

void RankProcesses::reap(int rank) {
  const pid_t process = members_[rank].process;
  if (process == 0) return;
  const int status = wait_for_exit(process, patience(layout_));
  if (status != 0 && !members_[rank].dying) {
    ADD_FAILURE() << "the process of rank " << rank << " ended with "
                  << (WIFEXITED(status) ? concat("status ", WEXITSTATUS(status))
                                        : concat("signal ", WTERMSIG(status)));
  }
  for (Member& member : members_) {
    if (member.process == process) member = {};
  }
}

}  // namespace symmem::test
