#include "bootstrap/control.hpp"

#include "base/weak_cache.hpp"
#include "os/fork.hpp"
#include "os/memory_file.hpp"

namespace symmem::bootstrap {
namespace {

std::size_t bytes_for(int size) {
  return sizeof(Common) + (static_cast<std::size_t>(size) * sizeof(RankSlot));
}

}  // namespace

Control::Control(const os::Descriptor& file, const os::Token& token, int size, bool among_processes)
    : mapping_(file, bytes_for(size)),
      locks_(among_processes ? os::FileLocks(file) : os::FileLocks()),
      token_(token),
      size_(size) {}

os::Descriptor Control::create_file(int size) { return os::create_memory_file(bytes_for(size)); }

std::shared_ptr<Control> Control::map(const os::Descriptor& file, const os::Token& token,
                                      int size) {
  return os::per_process<WeakCache<os::Token, Control>>().get(token, [&] {
    return std::make_shared<Control>(file, token, size, /*among_processes=*/true);
  });
}

std::shared_ptr<Control> Control::create(int size) {
  return std::make_shared<Control>(create_file(size), os::random_token(), size,
                                   /*among_processes=*/false);
}

}  // namespace symmem::bootstrap
