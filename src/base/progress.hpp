// A network such as MPI may call a send done while it still holds the data, and move that only when
// it is next called. The peer that waits for it may be what holds this rank up, in any group. So a
// thread that has used a network keeps it moving in its waits.
#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace symmem::progress {

using Hook = std::function<void()>;

/// From now on this thread's `make` calls `hook`, for as long as that lives.
void register_hook(const std::shared_ptr<const Hook>& hook);

[[nodiscard]] bool has_hooks() noexcept;

/// Calls each of this thread's steps once. A step that waits does not call itself.
void make() noexcept;

/// `stream.synchronize()`, for a thread that may owe progress.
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
