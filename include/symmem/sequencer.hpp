// For frameworks, whose programs call a group on any stream and handle all faults in one place.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include <symmem/attributes.hpp>
#include <symmem/group.hpp>

namespace symmem {

class SYMMEM_API FaultListener {
 public:
  FaultListener() = default;
  FaultListener(const FaultListener&) = delete;
  FaultListener& operator=(const FaultListener&) = delete;
  virtual ~FaultListener();

  /// Called when the program has got an exception for a fault, of whichever group.
  virtual void note_told() = 0;
};

/// Does not keep `listener` alive. A forked child starts with no listeners.
SYMMEM_API void listen_for_faults(const std::shared_ptr<FaultListener>& listener);

/// Tells this process's listeners that an exception for a fault is on its way to the program. The
/// program must then be able to wait for the GPU, though the cause may have failed other groups
/// too.
SYMMEM_API void announce_fault();

/// Runs a group's GPU calls in the order that they were made, whichever streams they are on. CUDA
/// allows no dependency into or out of a graph capture, so each capture has an order of its own.
///
/// From `announce_fault` until the group's next use, a failed call of the group holds no stream.
class SYMMEM_API Sequencer {
 public:
  /// Who launches a call's kernel. symmem tracks the end of its own kernels, so they need no event.
  enum class Launcher : std::uint8_t { group, caller };

  explicit Sequencer(Group group);

  /// Runs `launch`, with `stream` held back until the last call is done.
  void in_order(StreamView stream, Launcher launcher, const std::function<void()>& launch);

  /// Precedes a launch that relies on the group but is not `in_order`. Throws the group's fault.
  void note_launch(StreamView stream);

  /// Throws the group's fault, if it has one. It counts as a use of the group.
  void require_healthy() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace symmem
