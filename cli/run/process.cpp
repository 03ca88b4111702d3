#include "run/process.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include <symmem/text.hpp>

#include "console.hpp"
#include "open_file.hpp"

namespace symmem::cli {
namespace {

/// 0 if the process is gone.
pid_t parent_of(pid_t process) {
  const OpenFile file(::open(fmt::format("/proc/{}/stat", process).c_str(), O_RDONLY));
  std::array<char, 256> text{};
  if (!file.valid() || ::read(file.descriptor, text.data(), text.size() - 1) <= 0) return 0;

  // "pid (name) state parent ...", where the name may hold any character.
  const std::size_t name_end = std::string_view(text.data()).rfind(')');
  if (name_end == std::string_view::npos) return 0;
  return static_cast<pid_t>(std::strtol(text.data() + name_end + sizeof(") S"), nullptr, 10));
}

}  // namespace

int check(int result, std::string_view what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), std::string(what));
  return result;
}

pid_t fork_child(const std::function<int()>& body) {
  // Ignoring SIGCHLD is inherited, and would discard the child's status.
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = check(::fork(), "fork");
  if (child != 0) return child;
  try {
    ::_exit(body());
  } catch (const std::exception& error) {
    say("{}", error.what());
    ::_exit(kFailure);
  }
}

pid_t spawn(std::span<const std::string> command, const std::function<void()>& prepare) {
  std::vector<char*> arguments;
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  // A successful exec closes the pipe; a failed one sends its errno.
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  const OpenFile reader(ends[0]);
  std::optional<OpenFile> writer(ends[1]);

  const pid_t child = fork_child([&] {
    prepare();
    sigset_t none;
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    ::execvp(arguments[0], arguments.data());
    const int cause = errno;
    return static_cast<int>(::write(ends[1], &cause, sizeof(cause)));
  });
  writer.reset();

  int cause = 0;
  if (::read(reader.descriptor, &cause, sizeof(cause)) <= 0) return child;
  wait_for(child);
  throw std::system_error(cause, std::generic_category(), "cannot run " + printable(command[0]));
}

int exit_code(int status) {
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int wait_for(pid_t child, std::optional<Clock::duration> patience) {
  int status = 0;
  if (patience) {
    for (const auto deadline = Clock::now() + *patience; Clock::now() < deadline; ::usleep(5000)) {
      if (::waitpid(child, &status, WNOHANG) == child) return exit_code(status);
    }
    ::kill(child, SIGKILL);
  }
  check(::waitpid(child, &status, 0), "waitpid");
  return exit_code(status);
}

std::optional<int> wait_while(pid_t child, Timeout patience,
                              const std::function<std::size_t()>& progress) {
  constexpr std::chrono::milliseconds kTick(5);
  std::size_t seen = progress();
  for (Timeout idle{}; idle < patience; idle += kTick) {
    int status = 0;
    if (check(::waitpid(child, &status, WNOHANG), "waitpid") == child) return exit_code(status);
    if (const std::size_t now = progress(); std::exchange(seen, now) != now) idle = {};
    std::this_thread::sleep_for(kTick);
  }
  return std::nullopt;
}

std::string describe_exit(int code) {
  if (code <= 128) return fmt::format("exited with code {}", code);
  return fmt::format("was ended by signal {} ({})", code - 128, ::strsignal(code - 128));
}

std::string own_path() {
  std::array<char, PATH_MAX> path{};
  check(static_cast<int>(::readlink("/proc/self/exe", path.data(), path.size() - 1)), "readlink");
  return path.data();
}

std::vector<pid_t> children() {
  const auto close = [](DIR* directory) { ::closedir(directory); };
  const std::unique_ptr<DIR, decltype(close)> processes(::opendir("/proc"), close);
  check(processes ? 0 : -1, "/proc");

  std::vector<pid_t> found;
  while (const dirent* entry = ::readdir(processes.get())) {
    const auto process = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
    if (process > 0 && parent_of(process) == ::getpid()) found.push_back(process);
  }
  return found;
}

void kill_children(std::span<const pid_t> spared) {
  for (bool more = true; more;) {
    // An unreaped child keeps its id, so none of these can have passed to a stranger.
    std::vector<pid_t> killed;
    for (const pid_t child : children()) {
      if (std::ranges::count(spared, child) == 0 && ::kill(child, SIGKILL) == 0) {
        killed.push_back(child);
      }
    }
    for (const pid_t child : killed) ::waitpid(child, nullptr, 0);
    more = !killed.empty();
  }
}

std::optional<int> count_in_child(const std::function<int()>& count) {
  // Counts travel as the exit codes between a failure's and a signal's.
  constexpr int kZero = kFailure + 1;
  constexpr int kMost = 127;
  const int code = wait_for(fork_child([&] { return std::min(kZero + count(), kMost); }));
  if (code > kMost) say("looking for GPUs ended with signal {}", code - 128);
  if (code < kZero || code > kMost) return std::nullopt;
  return code - kZero;
}

}  // namespace symmem::cli
