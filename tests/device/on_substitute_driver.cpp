// Runs the GPU cases, and the whole library under them, where there is no GPU. Ranks are threads.

#include <cstdlib>

#include "backend/gpu/driver/process.hpp"
#include "device/raw_driver.hpp"
#include "driver/substitute/world.hpp"
#include "harness/worker.hpp"

namespace symmem::test {
namespace {

[[maybe_unused]] const bool kInstalled = [] {
  ::setenv("SYMMEM_SELF_TEST", "off", 1);  // NOLINT(concurrency-mt-unsafe): no kernel runs.
  substitute::reset({.multicast = true, .fabric_permitted = true}, {{.gpus = {0, 1}}});
  // As with the real driver, a process that has started CUDA cannot hand it to a forked child.
  install_driver = [] { gpu::Process::current(substitute::lookup); };
  return true;
}();

}  // namespace

void* driver_call(const char* name) { return substitute::lookup(name); }
bool kernels_run() { return false; }

}  // namespace symmem::test
