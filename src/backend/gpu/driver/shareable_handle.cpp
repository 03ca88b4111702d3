#include "backend/gpu/driver/shareable_handle.hpp"

#include <fcntl.h>

namespace symmem::gpu {

std::string_view to_string(Path path) noexcept {
  switch (path) {
    case Path::descriptor: return "file descriptors";
    case Path::fabric: return "fabric handles";
    case Path::legacy_ipc: break;
  }
  return "legacy IPC";
}

os::Descriptor adopt_descriptor(int number) {
  ::fcntl(number, F_SETFD, FD_CLOEXEC);
  return os::Descriptor(number);
}

}  // namespace symmem::gpu
