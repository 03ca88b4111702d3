#pragma once

#include <sys/types.h>

#include <functional>
#include <thread>

namespace symmem::os {

/// Starts a library thread. It has signals blocked, so that the program's threads receive them.
std::thread start_thread(const char* name, std::function<void()> body);

using ThreadId = pid_t;

/// Never 0. Only a thread's first call is a system call.
[[nodiscard]] ThreadId this_thread_id() noexcept;

/// Whether this process still has that thread.
[[nodiscard]] bool thread_lives(ThreadId thread) noexcept;

}  // namespace symmem::os
