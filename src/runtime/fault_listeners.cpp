#include <symmem/sequencer.hpp>

#include <mutex>
#include <vector>

#include "os/fork.hpp"

namespace symmem {
namespace {

struct FaultListeners {
  std::mutex mutex;
  std::vector<std::weak_ptr<FaultListener>> all;
};

}  // namespace

FaultListener::~FaultListener() = default;

void listen_for_faults(const std::shared_ptr<FaultListener>& listener) {
  auto& listeners = os::per_process<FaultListeners>();
  const std::scoped_lock lock(listeners.mutex);
  std::erase_if(listeners.all, [](const auto& known) { return known.expired(); });
  listeners.all.push_back(listener);
}

void announce_fault() {
  auto& listeners = os::per_process<FaultListeners>();
  std::unique_lock lock(listeners.mutex);
  const auto all = listeners.all;
  lock.unlock();
  for (const auto& known : all) {
    if (const auto listener = known.lock()) listener->note_told();
  }
}

}  // namespace symmem
