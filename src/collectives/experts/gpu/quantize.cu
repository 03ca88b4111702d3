// Converts a dispatch's tokens to fp8, ahead of the kernel that sends them. It waits for no rank,
// so it may have a block for each token. Scales and rounding are as the fused norm defines them.

#include <symmem/device/lanes.cuh>

#include "backend/gpu/by_float.hpp"
#include "collectives/experts/gpu/chunk.cuh"
#include "collectives/experts/gpu/protocols.hpp"
#include "collectives/rms_norm/gpu/quantize.cuh"

namespace symmem::experts::on_gpu {
namespace quantizing {
namespace {

using quantization::Magnitude;

constexpr unsigned kLaneValues = 8;
constexpr unsigned kGroupLanes = quantization::kFp8Group / kLaneValues;
using Values = Array<float, kLaneValues>;

struct Parameters {
  GroupHandle group;
  const std::byte* tokens;
  std::byte* slots;
  std::size_t slot_bytes;
  Sent* sent;
  unsigned length;
  Quantization kind;
};

/// This block's token from `column` on, with zeros past its end.
template <class T>
__device__ Values load_values(const Parameters& p, unsigned column) {
  Array<Vector, kLaneValues * sizeof(T) / kVectorBytes> bits{};
  const std::byte* token = p.tokens + std::size_t{blockIdx.x} * p.length * sizeof(T);
  const unsigned bytes = p.length * sizeof(T);
  unsigned at = column * sizeof(T);
#pragma unroll
  for (Vector& vector : bits.values) {
    if (at + kVectorBytes <= bytes && low_bits(token) % kVectorBytes == 0) {
      vector = *as<Vector>(token + at);
    } else if (at < bytes) {
      vector = load_ragged(token + at, bytes - at);
    }
    at += kVectorBytes;
  }
  return unpack<T>(bits);
}

__device__ Magnitude largest_of(const Values& values) {
  Magnitude most = 0;
#pragma unroll
  for (const float value : values.values) most = larger(most, quantization::magnitude_of(value));
  return most;
}

template <class T>
__device__ Magnitude largest_in_token(const Parameters& p) {
  __shared__ Magnitude by_warp[arch::kMaxThreads / Warp::kSize];
  Magnitude most = 0;
  for (unsigned column = threadIdx.x * kLaneValues; column < p.length;
       column += blockDim.x * kLaneValues) {
    most = larger(most, largest_of(load_values<T>(p, column)));
  }
  most = rms_norm::largest_among(most);
  if (lane() == 0) by_warp[warp()] = most;
  Block::sync();
  return rms_norm::largest_among(lane() < warps() ? by_warp[lane()] : 0);
}

template <class T>
__global__ void __launch_bounds__(arch::kMaxThreads, 2)
    quantize_tokens(const __grid_constant__ Parameters parameter) {
  const auto& p = grid_constant(parameter);
  if (blockIdx.x == 0 && threadIdx.x == 0) *p.sent = {};
  const bool per_token = p.kind == Quantization::fp8_per_token;
  const Magnitude of_token = per_token ? largest_in_token<T>(p) : 0;
  std::byte* slot = p.slots + blockIdx.x * p.slot_bytes;
  auto* scales = as<std::uint32_t>(slot + round_up(p.length, kVectorBytes));
  for (unsigned first = 0; first < p.length; first += blockDim.x * kLaneValues) {
    const unsigned column = first + threadIdx.x * kLaneValues;
    Values values = load_values<T>(p, column);
    const quantization::Scale scale = quantization::fp8_scale(
        p.kind, per_token ? of_token : rms_norm::largest_among<kGroupLanes>(largest_of(values)));
    if (column >= p.length) continue;
    if (per_token ? column == 0 : column % quantization::kFp8Group == 0)
      scales[column / quantization::kFp8Group] = scale.bits;
    const float factor = 1 / scale.divisor;
#pragma unroll
    for (float& value : values.values) value *= factor;
    *as<std::uint64_t>(slot + column) = pack<Float8E4M3, std::uint64_t>(values);
  }
}

}  // namespace
}  // namespace quantizing

Quantizer load_quantizer(const GpuRouter& router) {
  using namespace quantizing;
  const gpu::ByFloat<gpu::Kernel> kernels(
      [&]<class T>(T /*element*/) { return router.launcher.load(&quantize_tokens<T>); });
  return [=](const backend::Collective& call, const Dispatch& plan, int tokens, std::byte* slots) {
    if (tokens == 0) return;
    const ScratchLayout layout(router.geometry);
    const std::size_t threads = round_up(divide_up(plan.row_bytes, kLaneValues), Warp::kSize);
    router.launcher.launch(
        kernels[call.signature.type],
        {tokens, static_cast<int>(smaller<std::size_t>(threads, router.launcher.largest.threads))},
        call,
        Parameters{.group = {},
                   .tokens = call.input.data,
                   .slots = slots,
                   .slot_bytes = layout.slot_bytes,
                   .sent = reinterpret_cast<Sent*>(router.own_scratch + layout.sent),
                   .length = static_cast<unsigned>(plan.row_bytes),
                   .kind = plan.quantization});
  };
}

}  // namespace symmem::experts::on_gpu
