#include "gil.hpp"

#include <unistd.h>

namespace symmem::python {
namespace {

thread_local bool shuts_python_down = false;

// Inlined into a destructor, which cannot throw, this could lose its clean-up.
[[gnu::noinline]] void restore(PyThreadState* state) {
  const ParkAtExit park;
  PyEval_RestoreThread(state);
}

}  // namespace

void park_if_exiting() noexcept {
  if (Py_IsInitialized() != 0 || shuts_python_down) return;
  while (true) pause();
}

void begin_exit() noexcept { shuts_python_down = true; }

Unlocked::~Unlocked() { restore(state_); }

Locked::Locked() {
  park_if_exiting();  // The interpreter may be gone.
  const ParkAtExit park;
  state_ = PyGILState_Ensure();
}

Locked::~Locked() {
  park_if_exiting();  // The thread may have lost the GIL.
  PyGILState_Release(state_);
}

}  // namespace symmem::python
