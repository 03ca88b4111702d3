// The fused norm. Tokens are summed a batch at a time into private memory, and each rank normalises
// the batch while it is in the cache. So no bit depends on the algorithm or on the token count.
#include "backend/host/protocols/collectives.hpp"

namespace symmem::host {
namespace {

plan::Reduction plan_sum(const plan::Signature& signature, std::size_t bytes, int ranks) {
  const plan::Ranks all{0, ranks};
  if (signature.algorithm == Algorithm::one_shot) {
    return {signature.type, ReduceOp::sum, all, all, {}, plan::Partition::whole(bytes)};
  }
  return {signature.type, ReduceOp::sum, all, all, all, plan::Partition::balanced(bytes, ranks)};
}

}  // namespace

void reduce_and_normalize(const Context& context, const backend::Collective& call,
                          const backend::Norm& norm, std::span<std::byte> sums) {
  const NormLoop normalize = context.loops.norm(call.signature.type, norm.output_type);
  const std::size_t row_bytes = norm.hidden * size_of(call.signature.type);
  const std::size_t output_row_bytes = norm.hidden * size_of(norm.output_type);
  const float scale = norm.scale != nullptr ? *norm.scale : 1.0F;

  Operand input = call.input;
  std::size_t token = 0;
  do {  // A call without tokens still meets its peers.
    const std::size_t bytes = smaller(norm.tokens - token, sums.size() / row_bytes) * row_bytes;
    reduce(context, input, {sums.data()}, plan_sum(call.signature, bytes, context.lockstep.size()));
    input.data += bytes;
    input.offset += bytes;

    for (std::size_t offset = 0; offset < bytes; offset += row_bytes, ++token) {
      normalize({.sum = sums.data() + offset,
                 .residual = norm.residual + token * row_bytes,
                 .weight = norm.weight,
                 .residual_out = norm.residual_out + token * row_bytes,
                 .output = call.output.data + token * output_row_bytes,
                 .hidden = norm.hidden,
                 .epsilon = norm.epsilon,
                 .scale = scale});
    }
  } while (token < norm.tokens);
}

}  // namespace symmem::host
