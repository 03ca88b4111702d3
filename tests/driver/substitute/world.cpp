#include "driver/substitute/world.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include "driver/substitute/state.hpp"

namespace symmem::substitute {
namespace {

const char* kind_name(Kind kind) {
  switch (kind) {
    case Kind::device: return "device allocation";
    case Kind::pool: return "pool allocation";
    case Kind::managed: return "managed allocation";
    case Kind::pinned: return "pinned allocation";
    case Kind::registered: return "registration";
    case Kind::ipc: return "IPC mapping";
    case Kind::mapping: break;
  }
  return "mapping";
}

}  // namespace

// Neither is ever destroyed: a reaper may call in while the process exits.
State& state() {
  static auto* const instance = new State;
  return *instance;
}

std::mutex& state_mutex() {
  static auto* const instance = new std::mutex;
  return *instance;
}

ThreadState& this_thread() {
  thread_local ThreadState instance;
  return instance;
}

CUresult pass_gate(const char* name, const std::function<CUresult()>& call) {
  if (this_thread().in_host_function) {  // This thread holds the lock.
    ADD_FAILURE() << name << ": a host function must not call the driver";
    return CUDA_ERROR_NOT_PERMITTED;
  }
  const std::scoped_lock lock(state_mutex());
  ++state().calls[name];
  if (const Saboteur& saboteur = state().saboteur) {
    if (const CUresult result = saboteur(name, this_process())) return result;
  }
  try {
    advance_streams();
    return call();
  } catch (const Breach& breach) {
    ADD_FAILURE() << name << ": " << breach.rule;
    return CUDA_ERROR_INVALID_VALUE;
  }
}

void reset(const Hardware& hardware, const std::vector<ProcessPlan>& processes) {
  const std::scoped_lock lock(state_mutex());
  for (const auto& [address, region] : state().regions) {
    if (region.kind == Kind::registered || region.kind == Kind::mapping) continue;
    ::munmap(gpu::byte_pointer(address), region.size);
  }
  for (const auto& [address, reservation] : state().reservations) {
    ::munmap(gpu::byte_pointer(address), reservation.size);
  }
  state() = {};
  state().hardware = hardware;
  state().processes = processes;
  this_thread() = {};
}

void enter_process(int process) {
  this_thread().process = process;
  this_thread().device = 0;
}

bool is_uncached(const void* address) {
  const std::scoped_lock lock(state_mutex());
  const auto* found = find_region(gpu::device_pointer(address));
  return found != nullptr && found->second.physical && found->second.physical->uncached;
}

void sabotage(Saboteur saboteur) {
  const std::scoped_lock lock(state_mutex());
  state().saboteur = std::move(saboteur);
}

int calls(const std::string& name) {
  const std::scoped_lock lock(state_mutex());
  return state().calls[name];
}

ObjectCounts count_objects() {
  const std::scoped_lock lock(state_mutex());
  ObjectCounts counts;
  const auto count = [&](const char* kind, std::size_t more) {
    if (more != 0) counts[kind] += static_cast<int>(more);
  };
  for (const auto& [address, region] : state().regions) count(kind_name(region.kind), 1);
  for (const auto& [value, handle] : state().handles) count("handle", handle.references);
  for (const auto& [inode, weak] : state().physicals) {
    if (const auto physical = weak.lock()) count("binding", physical->bindings.size());
  }
  for (const auto& stream : state().streams) count("stream", stream.destroyed ? 0 : 1);
  for (const auto& event : state().events) count("event", event.destroyed ? 0 : 1);
  for (const auto& object : state().user_objects) count("user object", object.references);
  count("user of NVML", state().nvml_users);
  count("reservation", state().reservations.size());
  return counts;
}

}  // namespace symmem::substitute
