// Throws out of libsymmem and through it. With a C++ runtime of its own in the library, the thrower
// and the catcher would count exceptions apart.
#include <cstdio>
#include <exception>
#include <stdexcept>

#include <symmem/symmem.hpp>

int main() {
  try {
    (void)symmem::Device::parse("no such device");
  } catch (const symmem::Error&) {
    const auto fail = [](auto /*mine*/, auto /*all*/) { throw std::out_of_range("on purpose"); };
    try {
      (void)symmem::Group::from_all_gather(symmem::Device::cpu(), 0, 2, fail);
    } catch (const std::out_of_range&) {
      std::printf("caught both, with %d in flight\n", std::uncaught_exceptions());
    }
  }
}
