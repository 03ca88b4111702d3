// Run by a launcher. Prints the rank and size that this process got, or why it got none.
#include <array>
#include <cstdio>
#include <span>

#include <symmem/symmem.hpp>

int main() {
  using namespace symmem;
  try {
    Group group = Group::from_environment(Device::cpu());
    std::array bits{1 << group.rank()};
    group.all_reduce(std::span(bits), std::span(bits));
    std::printf("%d/%d\n", group.rank(), group.size());
    return bits[0] == (1 << group.size()) - 1 ? 0 : 1;
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
