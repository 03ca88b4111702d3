// The calls that only move data.
#include "arguments.hpp"

namespace symmem::nccl {
namespace {

ncclResult_t broadcast(const char* function, const void* input, void* output, std::size_t count,
                       ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream) {
  return batched(function, [&](Batch& batch) {
    const CallArguments call(batch, comm, count, type, stream);
    const AnySpan data = call.bytes(output, "the output");
    const AnyConstSpan source = call.is_root(root) ? call.bytes(input, "the input") : data;
    call.add_work([=, tag = call.tag()](Resources& on, StreamView queue) {
      on.group.device().copy(data.data, source.data, data.count, queue);  // None if in place.
      on.group.broadcast(data, root, {.stream = queue, .tag = tag});
    });
  });
}

}  // namespace
}  // namespace symmem::nccl

using namespace symmem;
using namespace symmem::nccl;

extern "C" {

ncclResult_t ncclBroadcast(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return broadcast(__func__, input, output, count, type, root, comm, stream);
}

ncclResult_t ncclBcast(void* data, std::size_t count, ncclDataType_t type, int root,
                       ncclComm_t comm, cudaStream_t stream) {
  return broadcast(__func__, data, data, count, type, root, comm, stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return batched(__func__, [&](Batch& batch) {
    const CallArguments call(batch, comm, count, type, stream);
    const AnyConstSpan from = call.bytes(input, "the input");
    const AnySpan to = call.bytes(output, "the output", call.size());
    call.add_work([=, tag = call.tag()](Resources& on, StreamView queue) {
      on.group.all_gather(from, to, {.stream = queue, .tag = tag});
    });
  });
}

ncclResult_t ncclAlltoAll(const void* input, void* output, std::size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream) {
  return batched(__func__, [&](Batch& batch) {
    const CallArguments call(batch, comm, count, type, stream);
    const AnyConstSpan from = call.bytes(input, "the input", call.size());
    const AnySpan to = call.bytes(output, "the output", call.size());
    call.add_work([=, tag = call.tag()](Resources& on, StreamView queue) {
      on.group.all_to_all(from, to, {.stream = queue, .tag = tag});
    });
  });
}

ncclResult_t ncclGather(const void* input, void* output, std::size_t count, ncclDataType_t type,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return batched(__func__, [&](Batch& batch) {
    const CallArguments call(batch, comm, count, type, stream);
    const AnyConstSpan from = call.bytes(input, "the input");
    const AnySpan to =
        call.is_root(root) ? call.bytes(output, "the output", call.size()) : AnySpan();
    call.add_work([=, tag = call.tag()](Resources& on, StreamView queue) {
      on.group.gather(from, to, root, {.stream = queue, .tag = tag});
    });
  });
}

ncclResult_t ncclScatter(const void* input, void* output, std::size_t count, ncclDataType_t type,
                         int root, ncclComm_t comm, cudaStream_t stream) {
  return batched(__func__, [&](Batch& batch) {
    const CallArguments call(batch, comm, count, type, stream);
    const AnyConstSpan from =
        call.is_root(root) ? call.bytes(input, "the input", call.size()) : AnyConstSpan();
    const AnySpan to = call.bytes(output, "the output");
    call.add_work([=, tag = call.tag()](Resources& on, StreamView queue) {
      on.group.scatter(from, to, root, {.stream = queue, .tag = tag});
    });
  });
}

ncclResult_t ncclSend(const void* data, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return batched(__func__, [&](Batch& batch) {
    const CallArguments call(batch, comm, count, type, stream);
    call.add_message(Send{call.bytes(data, "the buffer"), peer, call.tag()});
  });
}

ncclResult_t ncclRecv(void* data, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return batched(__func__, [&](Batch& batch) {
    const CallArguments call(batch, comm, count, type, stream);
    call.add_message(Recv{call.bytes(data, "the buffer"), peer, call.tag()});
  });
}

}  // extern "C"
