// The registry of this process's communicators. It tells them all of a
// fault that the program has seen, and of the interpreter's exit.
//
// A failed GPU call holds its stream until its group is aborted. That happens only where an
// exception is on its way to the program, never in a poll, which any thread may make.
#pragma once

#include <memory>
#include <utility>

#include <c10/util/Exception.h>

#include <symmem/sequencer.hpp>

#include "errors.hpp"

namespace symmem::pytorch::distributed {

class Registered : public FaultListener {
 public:
  /// Gives up the open receives, and leaves no thread at work.
  virtual void settle() {}

  void note_told() override {}
};

/// The registry does not keep `member` alive.
void add_to_registry(const std::shared_ptr<Registered>& member);

/// Settles every member before the interpreter exits. After that, Python ends any thread that asks
/// for the GIL.
void settle_communicators();

/// Runs `body`, whose exceptions go to the program. After a fault the program must be able to wait
/// for the GPU, though the same cause may have failed its other groups too.
template <class Body>
decltype(auto) for_the_program(Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const c10::DistBackendError&) {
    announce_fault();
    throw;
  }
}

/// The same for a `body` that throws symmem's errors.
template <class Body>
decltype(auto) translate_for_the_program(Body&& body) {
  return for_the_program(
      [&]() -> decltype(auto) { return translate_errors(std::forward<Body>(body)); });
}

}  // namespace symmem::pytorch::distributed
