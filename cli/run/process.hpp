// Starting and ending processes. The caller has one thread.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/stream.hpp>

namespace symmem::cli {

using Clock = std::chrono::steady_clock;

/// Returns `result`, or throws with `errno`'s meaning if it is negative.
int check(int result, std::string_view what);

/// Runs `body` in a forked child, which reports an exception and exits with the result.
pid_t fork_child(const std::function<int()>& body);

/// Starts `command` with no signal blocked; `prepare` runs in the child first. Throws
/// `std::system_error` if the program cannot be executed.
pid_t spawn(std::span<const std::string> command, const std::function<void()>& prepare);

/// What a shell would make of a `waitpid` status: the exit code, or 128 plus the signal.
int exit_code(int status);

/// Reaps `child` and returns its exit code. Kills it first if it outlives `patience`.
int wait_for(pid_t child, std::optional<Clock::duration> patience = {});

/// Reaps `child` and returns its exit code, unless `progress()` stays the same for `patience`. Time
/// during which this process is stopped does not count.
std::optional<int> wait_while(pid_t child, Timeout patience,
                              const std::function<std::size_t()>& progress);

/// `exited with code 1` or `was ended by signal 11 (Segmentation fault)`, for an `exit_code`.
std::string describe_exit(int code);

/// The file that this process runs.
std::string own_path();

std::vector<pid_t> children();

/// Kills and reaps children until only `spared` are left. In a subreaper that takes every
/// descendant, since the children of the dead become its own.
void kill_children(std::span<const pid_t> spared = {});

/// Calls `count` in a child that then exits, so that this process never loads the CUDA driver.
/// Empty if it threw, which the child has reported.
std::optional<int> count_in_child(const std::function<int()>& count);

}  // namespace symmem::cli
