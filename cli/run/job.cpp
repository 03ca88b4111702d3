// The launcher is two processes, so that either can clean up when the other is killed.
//
//     front         what the shell started; passes signals on
//     supervisor    in a session of its own, out of reach of signals to the front's process group
//     ranks         one process group each
//
// Both are subreapers: whatever a rank leaves running becomes their child, even in a new session.
#include "run/job.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "console.hpp"
#include "run/environment.hpp"
#include "run/process.hpp"
#include "run/ranks.hpp"

namespace symmem::cli {
namespace {

/// Blocks the signals that the launcher waits for, and returns them.
sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT}) {
    struct sigaction action{};
    ::sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, signal);  // Respects nohup.
  }
  sigset_t blocked = signals;
  sigaddset(&blocked, SIGPIPE);  // A closed standard error must not stop the clean-up.
  ::sigprocmask(SIG_BLOCK, &blocked, nullptr);
  return signals;
}

int watch_ranks(const Job& job, const Mps& mps, const sigset_t& signals, pid_t front) {
  constexpr timespec kTick{.tv_sec = 0, .tv_nsec = 50'000'000};
  describe_job(job.ranks);
  if (job.drop_in) ask_for_drop_in();
  Ranks ranks(job, mps);
  while (ranks.running() && ::getppid() == front) {
    const int signal = ::sigtimedwait(&signals, nullptr, &kTick);
    if (signal > 0 && signal != SIGCHLD) ranks.pass_on(signal);
    ranks.update();
  }
  return ranks.result();
}

int supervise(const Job& job, Mps& mps, const sigset_t& signals, pid_t front) {
  int result = kFailure;
  try {
    check(::setsid(), "setsid");
    mps.start();  // First, so that the front adopts the daemon and it outlives the ranks.
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    result = watch_ranks(job, mps, signals, front);
  } catch (const std::system_error& error) {
    say("{}", error.what());
    result = error.code() == std::errc::no_such_file_or_directory ? 127 : 126;  // As shells do.
  } catch (const std::exception& error) {
    say("{}", error.what());
  }
  kill_children();
  mps.stop();
  return result;
}

int relay_signals(pid_t supervisor, const sigset_t& signals) {
  for (;;) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal > 0 && signal != SIGCHLD) ::kill(supervisor, signal);
    if (signal == SIGTSTP) ::raise(SIGSTOP);

    int status = 0;
    while (true) {
      const pid_t ended = ::waitpid(-1, &status, WNOHANG);
      if (ended == supervisor) return exit_code(status);
      if (ended <= 0) break;
    }
  }
}

}  // namespace

int launch(const Job& job) {
  // Children from before the exec, such as the shell's `> >(tee log)`, are no part of the job.
  const std::vector<pid_t> strangers = children();
  const sigset_t signals = block_signals();
  const pid_t front = ::getpid();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);

  Mps mps(job.mps, job.ranks, job.gpus);
  const pid_t supervisor = fork_child([&] { return supervise(job, mps, signals, front); });
  const int result = relay_signals(supervisor, signals);
  mps.stop();
  kill_children(strangers);
  return result;
}

}  // namespace symmem::cli
