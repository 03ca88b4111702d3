// Puts and signals, in which the peer takes no part.
#include <span>

#include <symmem/limits.hpp>

#include "arguments.hpp"

namespace symmem::nccl {
namespace {

/// Each signal of each context counts on a channel of its own.
int channel_of(int signal, int context) {
  constexpr int kSignals = 16;
  constexpr int kContexts = kMaxChannels / kSignals;
  require(signal >= 0 && signal < kSignals, "signal ", signal, " is not one of ", kSignals);
  require(context >= 0 && context < kContexts, "context ", context, " is not one of ", kContexts);
  return context * kSignals + signal;
}

}  // namespace
}  // namespace symmem::nccl

using namespace symmem;
using namespace symmem::nccl;

extern "C" {

ncclResult_t ncclPutSignal(const void* data, std::size_t count, ncclDataType_t type, int peer,
                           ncclWindow_t window, std::size_t offset, int signal, int context,
                           unsigned flags, ncclComm_t comm, cudaStream_t stream) {
  return batched(__func__, [&](Batch& batch) {
    const CallArguments call(batch, comm, count, type, stream);
    require(flags == 0, "unknown flags ", flags);
    const int channel = channel_of(signal, context);
    const AnyConstSpan from = call.bytes(data, "the buffer");
    const Window target = call.communicator().windows.get(window);
    std::byte* to = target.at(peer, offset, from.count);
    // Not `Group::put`, which reaches only the part that all ranks' windows have.
    call.add_work([=, mapping = target.common](Resources& on, StreamView queue) {
      mapping.device().copy(to, from.data, from.count, queue);
      on.group.put_signal(peer, {.channel = channel, .stream = queue});
    });
  });
}

ncclResult_t ncclSignal(int peer, int signal, int context, unsigned flags, ncclComm_t comm,
                        cudaStream_t stream) {
  return batched(__func__, [&](Batch& batch) {
    const CallArguments call(batch, comm, 0, ncclUint8, stream);
    require(flags == 0, "unknown flags ", flags);
    call.require_rank(peer, "peer");
    call.add_work([=, channel = channel_of(signal, context)](Resources& on, StreamView queue) {
      on.group.put_signal(peer, {.channel = channel, .stream = queue});
    });
  });
}

ncclResult_t ncclWaitSignal(int count, ncclWaitSignalDesc_t* waits, ncclComm_t comm,
                            cudaStream_t stream) {
  return batched(__func__, [&](Batch& batch) {
    const CallArguments call(batch, comm, 0, ncclUint8, stream);
    require(waits != nullptr && count > 0, "there is no signal to wait for");
    for (const ncclWaitSignalDesc_t& wait : std::span(waits, count)) {
      require(wait.opCnt > 0, "opCnt is ", wait.opCnt, ", but must be positive");
      call.require_rank(wait.peer, "peer");
      const int channel = channel_of(wait.sigIdx, wait.ctx);
      call.add_work([=](Resources& on, StreamView queue) {
        for (int taken = 0; taken < wait.opCnt; ++taken) {
          on.group.wait_signal(wait.peer, {.channel = channel, .stream = queue});
        }
      });
    }
  });
}

}  // extern "C"
