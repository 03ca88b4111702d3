#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstdint>

#include "os/file_locks.hpp"

namespace symmem::os {

/// Shows other processes, through shared memory, whether its holder still lives.
///
/// The holder has two things that the kernel takes away however a process ends. A file lock works
/// everywhere, but goes only after the process's memory, which takes seconds if there is much. A
/// robust mutex is marked before that, but emulators and some sandboxes have none. No process id is
/// involved, and a forked child holds neither. All-zero bytes are a lifeline that nobody has taken.
class Lifeline {
 public:
  /// Call it once, from a thread that lives until it calls `let_go`. The memory must stay mapped
  /// until then. `take` and `cut` must be given the same `byte` of the same file.
  void take(const FileLocks& file, int byte) noexcept;
  void let_go() noexcept;

  /// Marks the holder as gone before it calls `let_go`. Any thread of the holder's process may call
  /// it.
  void leave() noexcept;

  [[nodiscard]] bool taken() const noexcept;

  /// Whether the holder has left, let go or died. If so, what it stored before is visible.
  [[nodiscard]] bool cut(const FileLocks& file, int byte) noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  enum class State : std::uint32_t { untaken, held, cut };

  [[nodiscard]] bool mutex_is_free() noexcept;
  [[nodiscard]] bool probe_is_due() noexcept;

  std::atomic<State> state_;  // Sequentially consistent. Storing `held` releases the rest.
  bool locked_ = false;
  std::atomic<Clock::time_point> probed_at_;
  pthread_mutex_t mutex_{};
};

}  // namespace symmem::os
