#include "run/ranks.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "console.hpp"
#include "run/environment.hpp"

namespace symmem::cli {
namespace {

/// Survivors learn of a death within a second. This lets them say what they saw.
constexpr auto kTimeToNotice = std::chrono::milliseconds(1500);

/// Keeps any `--grace` within the clock's range.
constexpr auto kLongestWait = std::chrono::years(1);

void become_rank(int rank) {
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  describe_rank(rank);
  if (rank != 0) ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
}

}  // namespace

Ranks::Ranks(const Job& job, const Mps& mps) : job_(job), postmortem_(job.ranks) {
  for (int rank = 0; rank < job.ranks; ++rank) {
    const auto prepare = [&] {
      become_rank(rank);
      mps.limit(rank);
      ::setenv(BlameListener::kVariable, postmortem_.address_of(rank).c_str(), 1);
    };
    running_[spawn(job.command, prepare)] = {.rank = rank};
  }
}

void Ranks::pass_on(int signal) {
  switch (signal) {
    case SIGTSTP:
    case SIGCONT:
      suspended_ = signal == SIGTSTP;
      send(suspended_ ? SIGSTOP : SIGCONT);
      break;
    case SIGUSR1:
    case SIGUSR2: send(signal); break;
    default: ask_to_end(signal);
  }
}

void Ranks::update() {
  postmortem_.listen();
  int status = 0;
  pid_t child = 0;
  while ((child = ::waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0) {
    const auto found = running_.find(child);
    if (found == running_.end()) continue;  // An orphan that a rank left.
    if (WIFEXITED(status) || WIFSIGNALED(status)) {
      record_end(found->second.rank, status);
      running_.erase(found);
    } else {
      found->second.stopped = WIFSTOPPED(status);
    }
  }

  if (!running()) {
    name_a_victim_if_no_culprit();
  } else if (asked_at_) {
    if (Clock::now() - *asked_at_ >= job_.grace) send(SIGKILL);
  } else if (terminate_at_ && Clock::now() >= *terminate_at_) {
    name_a_victim_if_no_culprit();
    say("ending the other ranks");
    ask_to_end(SIGTERM);
  } else if (job_.keep_going && only_stopped_ranks_remain()) {
    say("ending the ranks that are stopped, since all the others have ended");
    ask_to_end(SIGTERM);
  }
}

void Ranks::send(int signal) {
  for (auto& [process, state] : running_) {
    if (::kill(-process, signal) != 0) ::kill(process, signal);  // It may have left its group.
    if (signal == SIGCONT) state.stopped = false;
  }
}

void Ranks::ask_to_end(int signal) {
  send(signal);
  send(SIGCONT);  // A stopped process acts on no signal but SIGKILL.
  if (!asked_at_) asked_at_ = Clock::now();
}

void Ranks::record_end(int rank, int status) {
  // Once the ranks have been asked to end, how they do says nothing of why the job failed.
  if (exit_code(status) == 0 || (asked_at_ && postmortem_.any_failure())) return;
  const bool was_settled = postmortem_.settled();
  const bool own_fault = postmortem_.record_failure(rank, status);
  if (asked_at_) return;
  if (job_.keep_going || (own_fault && !was_settled)) say("{}", describe_end(rank, status));
  if (job_.keep_going) return;

  // After a victim, the culprit may still be on its way out: unwinding, or dumping core.
  const auto patience = std::chrono::duration_cast<Clock::duration>(
      own_fault ? kTimeToNotice : std::clamp<Timeout>(job_.grace, kTimeToNotice, kLongestWait));
  const Clock::time_point due = Clock::now() + patience;
  terminate_at_ = std::min(due, terminate_at_.value_or(due));
}

void Ranks::name_a_victim_if_no_culprit() const {
  if (asked_at_ || job_.keep_going || !postmortem_.any_failure() || postmortem_.settled()) return;
  say("{}", postmortem_.describe_unsettled());
}

bool Ranks::only_stopped_ranks_remain() const {
  return !suspended_ && std::cmp_less(running_.size(), job_.ranks) &&
         std::ranges::all_of(running_, [](const auto& entry) { return entry.second.stopped; });
}

}  // namespace symmem::cli
