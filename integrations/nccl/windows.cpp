// The calls that make windows, and that give addresses in them.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "batch.hpp"
#include "result.hpp"

namespace symmem::nccl {
namespace {

/// Collective. Every rank's `bytes`. They travel through the host's memory, since a collective on
/// the GPU would wait for all of the communicator's queued calls.
std::vector<std::size_t> gather_sizes(Communicator& communicator, std::size_t bytes) {
  std::vector<std::size_t> sizes(communicator.identity().size);
  communicator.regroup(Device::cpu())
      .all_gather({&bytes, 1, DataType::uint64}, {sizes.data(), sizes.size(), DataType::uint64});
  return sizes;
}

/// Collective.
Window make_window(Communicator& communicator, Group& group, void* data, std::size_t bytes) {
  // Multicast reductions would not give the same bits, and a switch has few slots.
  constexpr BufferOptions kOptions{.multicast = false};
  try {
    return {group.rendezvous(data, bytes, kOptions), std::vector(group.size(), bytes)};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::mismatch || group.status()) throw;
  }
  // The sizes differ. Every range can be shared, since a rendezvous reports a bad one first.
  const std::vector<std::size_t> sizes = gather_sizes(communicator, bytes);
  return {group.rendezvous(data, std::ranges::min(sizes), kOptions), sizes};
}

/// For the calls that name no communicator.
Window find_window(ncclWindow_t handle) {
  for (const Shared& communicator : communicators().all()) {
    if (std::optional<Window> window = communicator->windows.try_get(handle)) return *window;
  }
  fail(ncclInvalidArgument, "the window is null, or it or its communicator has ended");
}

ncclResult_t peer_address(const char* function, ncclWindow_t window, std::size_t offset, int peer,
                          void** address) {
  return guarded(function,
                 [&] { out(address, "the address") = find_window(window).at(peer, offset, 0); });
}

}  // namespace
}  // namespace symmem::nccl

using namespace symmem;
using namespace symmem::nccl;

extern "C" {

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* data, std::size_t bytes,
                                    ncclWindow_t* window, int flags) {
  return batched(__func__, [&](Batch& batch) {
    const Shared communicator = open_communicator(comm);
    out(window, "the window") = nullptr;
    // Every window has what these ask for: NCCL relaxes the order only of a network card's writes.
    constexpr int kKnown = NCCL_WIN_COLL_SYMMETRIC | NCCL_WIN_STRICT_ORDERING;
    require((flags & ~kKnown) == 0, "flags ", flags, " hold more than NCCL_WIN_COLL_SYMMETRIC and ",
            "NCCL_WIN_STRICT_ORDERING, the two that symmem takes");
    batch.add_set_up(communicator, [=] {
      communicator->set_up([&](Group& group) {
        *window = communicator->windows.add(make_window(*communicator, group, data, bytes));
      });
    });
  });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
  return guarded(__func__, [&] {
    const Shared communicator = communicators().get(comm);
    if (window != nullptr) communicator->windows.take(window);
  });
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void** data) {
  return guarded(__func__, [&] {
    const Shared communicator = communicators().get(comm);
    out(data, "the address") = communicator->windows.get(window).common.local().data();
  });
}

ncclResult_t ncclGetPeerDevicePointer(ncclWindow_t window, std::size_t offset, int peer,
                                      void** address) {
  return peer_address(__func__, window, offset, peer, address);
}

// All ranks can load from and store to each other, so the LSA team is the world.
ncclResult_t ncclGetLsaDevicePointer(ncclWindow_t window, std::size_t offset, int peer,
                                     void** address) {
  return peer_address(__func__, window, offset, peer, address);
}

// Null is also NCCL's answer for a window without multicast.
ncclResult_t ncclGetLsaMultimemDevicePointer(ncclWindow_t window, std::size_t /*offset*/,
                                             void** address) {
  return guarded(__func__, [&] {
    find_window(window);
    out(address, "the address") = nullptr;
  });
}

}  // extern "C"
