// A network such as MPI may report a send as complete while it still buffers the data, and transmit
// it only when it is next called. The peer that waits for that data may be the one that this rank
// is waiting for, in any group. So a thread that has used a network registers a progress hook, and
// calls it in all its waits.
#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace symmem::progress {

using Hook = std::function<void()>;

/// From now on this thread's `make` calls `hook`, until the hook's last owner drops it.
void register_hook(const std::shared_ptr<const Hook>& hook);

[[nodiscard]] bool has_hooks() noexcept;

/// Calls each of this thread's hooks once. Does nothing when called from within a hook.
void make() noexcept;

/// `stream.synchronize()`, but calls this thread's hooks while it waits.
template <class Stream>
void synchronize(Stream& stream) {
  try {
    while (has_hooks() && !stream.query()) {
      make();
      std::this_thread::yield();
    }
  } catch (...) {
    stream.synchronize();  // A query reports a timeout while later work still runs.
    throw;
  }
  stream.synchronize();
}

}  // namespace symmem::progress
