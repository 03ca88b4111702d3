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

CUmemAllocationHandleType handle_type(Path path) noexcept {
  return path == Path::fabric ? CU_MEM_HANDLE_TYPE_FABRIC
                              : CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
}

ShareableHandle export_handle(const Driver& driver, Handle handle, Path path) {
  ShareableHandle shareable{.path = path};
  if (path == Path::fabric) {
    driver.cuMemExportToShareableHandle(&shareable.fabric, handle, handle_type(path), 0);
  } else {
    int number = -1;
    driver.cuMemExportToShareableHandle(&number, handle, handle_type(path), 0);
    shareable.descriptor = std::make_shared<os::Descriptor>(adopt_descriptor(number));
  }
  return shareable;
}

os::Descriptor adopt_descriptor(int number) {
  ::fcntl(number, F_SETFD, FD_CLOEXEC);
  return os::Descriptor(number);
}

}  // namespace symmem::gpu
