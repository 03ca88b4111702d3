// The calls that reduce. A pre-multiplied sum is a kernel that scales the input, and then a sum.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>

#include "arguments.hpp"

namespace symmem::nccl {
namespace {

struct Reduction {
  ReduceOp op;
  std::optional<Factor> factor;
};

Reduction reduction_of(const CallArguments& call, ncclRedOp_t op) {
  using enum ReduceOp;
  constexpr std::array<ReduceOp, ncclNumOps> kOps{sum, prod, max, min, avg};
  if (static_cast<unsigned>(op) < kOps.size()) return {kOps[op], std::nullopt};
  const PreMulSum custom = call.communicator().reductions.get(op);
  require(custom.type == call.type(), "the reduction was made for ", to_string(custom.type),
          ", not ", to_string(call.type()));
  call.communicator().reserve_scratch();
  return {sum, custom.factor};
}

/// Calls `collective(input, output, tag)`, whose input has `rows` rows as long as its output.
///
/// With a factor the scaled input has nowhere to go but the scratch buffer, so this takes as many
/// columns at a time as fit. The tag counts the pieces that are left,
/// so a piece matches neither a plain sum nor a piece of a longer call.
void reduce_rows(Resources& on, AnyConstSpan input, int rows, AnySpan output,
                 const std::optional<Factor>& factor, StreamView stream, const auto& collective) {
  if (!factor || input.count == 0) {
    collective(input, output, 0);
    return;
  }
  constexpr std::size_t kAlignment = 256;
  const std::size_t element = size_of(input.type);
  const std::size_t width = input.count / rows;
  const std::size_t step = Resources::kScratchBytes / rows / kAlignment * kAlignment / element;
  std::byte* scratch = on.scratch->span<std::byte>().data();

  for (std::size_t first = 0; first < width; first += step) {
    const std::size_t count = std::min(step, width - first);
    const auto* from = static_cast<const std::byte*>(input.data) + first * element;
    auto* to = static_cast<std::byte*>(output.data);
    platform::scale(
        on.group.device(),
        {from, scratch, count, static_cast<std::size_t>(rows), width, input.type, *factor}, stream);
    collective({scratch, count * rows, input.type},
               to != nullptr ? AnySpan(to + first * element, count, input.type) : AnySpan(),
               static_cast<std::uint32_t>((width - first + step - 1) / step));
  }
}

}  // namespace
}  // namespace symmem::nccl

using namespace symmem;
using namespace symmem::nccl;

extern "C" {

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  return guarded(__func__, [&] {
    const Shared communicator = open_communicator(comm);
    PreMulSum custom{data_type(type), {}};
    require(scalar != nullptr, "the scalar is null");
    if (residence == ncclScalarHostImmediate) {
      std::memcpy(&custom.factor.bits, scalar, size_of(custom.type));
    } else {
      require(residence == ncclScalarDevice, "unknown residence ", residence);
      require(reinterpret_cast<std::uintptr_t>(scalar) % size_of(custom.type) == 0,
              "the scalar is not aligned to its type");
      custom.factor.address = scalar;
    }
    ncclRedOp_t& handle = out(op, "the reduction");
    handle = communicator->reductions.add(custom);
  });
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return guarded(__func__, [&] { communicators().get(comm)->reductions.take(op); });
}

ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return batched(__func__, [&](Batch& batch) {
    const CallArguments call(batch, comm, count, type, stream);
    const AnyConstSpan from = call.elements(input, "the input");
    const AnySpan to = call.elements(output, "the output");
    const Reduction reduction = reduction_of(call, op);
    if (reduction.factor) CallArguments::require_in_place_or_apart(from, to);
    call.add_work([=](Resources& on, StreamView queue) {
      reduce_rows(on, from, 1, to, reduction.factor, queue,
                  [&](AnyConstSpan in, AnySpan result, std::uint32_t tag) {
                    on.group.all_reduce(in, result,
                                        {.op = reduction.op, .stream = queue, .tag = tag});
                  });
    });
  });
}

ncclResult_t ncclReduce(const void* input, void* output, std::size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return batched(__func__, [&](Batch& batch) {
    const CallArguments call(batch, comm, count, type, stream);
    const AnyConstSpan from = call.elements(input, "the input");
    const AnySpan to = call.is_root(root) ? call.elements(output, "the output") : AnySpan();
    const Reduction reduction = reduction_of(call, op);
    if (reduction.factor) CallArguments::require_in_place_or_apart(from, to);
    call.add_work([=](Resources& on, StreamView queue) {
      reduce_rows(on, from, 1, to, reduction.factor, queue,
                  [&](AnyConstSpan in, AnySpan result, std::uint32_t tag) {
                    on.group.reduce(in, result, root,
                                    {.op = reduction.op, .stream = queue, .tag = tag});
                  });
    });
  });
}

ncclResult_t ncclReduceScatter(const void* input, void* output, std::size_t count,
                               ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return batched(__func__, [&](Batch& batch) {
    const CallArguments call(batch, comm, count, type, stream);
    const int rows = call.size();
    const AnyConstSpan from = call.elements(input, "the input", rows);
    const AnySpan to = call.elements(output, "the output");
    const Reduction reduction = reduction_of(call, op);
    const std::size_t own_part = call.communicator().identity().rank * count * size_of(call.type());
    if (reduction.factor) CallArguments::require_in_place_or_apart(from, to, own_part);
    call.add_work([=](Resources& on, StreamView queue) {
      reduce_rows(on, from, rows, to, reduction.factor, queue,
                  [&](AnyConstSpan in, AnySpan result, std::uint32_t tag) {
                    on.group.reduce_scatter(in, result,
                                            {.op = reduction.op, .stream = queue, .tag = tag});
                  });
    });
  });
}

}  // extern "C"
