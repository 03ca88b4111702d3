#include "registry.hpp"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <utility>
#include <vector>

#include "per_process.hpp"

namespace symmem::nccl {
namespace {

struct Registry {
  Handles<ncclComm_t, Shared> live{
      "the communicator is null, has been destroyed, or was made before this process was forked"};
  std::mutex mutex;
  std::vector<Shared> departing;
};

Registry& registry() { return per_process<Registry>(); }

}  // namespace

Handles<ncclComm_t, Shared>& communicators() { return registry().live; }

Shared open_communicator(ncclComm_t handle) {
  Shared communicator = communicators().get(handle);
  communicator->require_open();
  return communicator;
}

Shared parent_communicator(ncclComm_t handle) {
  Shared communicator = communicators().get(handle);
  communicator->require_joined();
  return communicator;
}

void release(Shared communicator) {
  {
    const std::scoped_lock lock(registry().mutex);
    registry().departing.push_back(std::move(communicator));
  }
  release_unused();
}

void release_unused() {
  std::vector<Shared> unused;  // Dropped after the lock.
  const std::scoped_lock lock(registry().mutex);
  for (Shared& communicator : registry().departing) {
    if (!communicator->in_use()) unused.push_back(communicator);
  }
  for (const Shared& communicator : unused) std::erase(registry().departing, communicator);
}

}  // namespace symmem::nccl
