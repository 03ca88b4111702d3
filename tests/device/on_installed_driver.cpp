#include "device/raw_driver.hpp"

namespace symmem::test {

void* driver_call(const char* name) { return gpu::find_in_installed_driver(name); }
bool kernels_run() { return true; }

}  // namespace symmem::test
