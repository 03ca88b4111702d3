// The kernel of a pre-multiplied sum.
#include <cuda_runtime.h>

#include <algorithm>

#include <symmem/device/accumulator.cuh>

#include "cuda/context.hpp"
#include "platform.hpp"

namespace symmem::nccl::platform {
namespace {

using symmem::device::Accumulator;
using symmem::device::Vector;

/// `Bits` is the unsigned integer as wide as `T`.
template <class T, class Bits>
__device__ void scale_row(const Scaling& job) {
  const auto* input = reinterpret_cast<const Bits*>(job.input) + blockIdx.y * job.stride;
  auto* output = reinterpret_cast<Bits*>(job.output) + blockIdx.y * job.count;
  const Bits factor = job.factor.address != nullptr ? *static_cast<const Bits*>(job.factor.address)
                                                    : static_cast<Bits>(job.factor.bits);

  const auto multiply = [](auto* to, const auto* from, auto by, std::size_t count) {
    const std::size_t threads = std::size_t{gridDim.x} * blockDim.x;
    for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += threads) {
      Accumulator<T, decltype(by)> product(from[i], ReduceOp::prod);
      product.add(by);
      to[i] = product.result();
    }
  };

  constexpr std::size_t kLanes = sizeof(Vector) / sizeof(Bits);
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(input) | reinterpret_cast<std::uintptr_t>(output);
  const std::size_t vectors = addresses % sizeof(Vector) == 0 ? job.count / kLanes : 0;

  // All ones divided by the largest `Bits` has a one at the bottom of each lane.
  const std::uint64_t lanes = ~std::uint64_t{0} / static_cast<Bits>(-1) * factor;
  const auto low = static_cast<unsigned>(lanes);
  const auto high = static_cast<unsigned>(lanes >> 32);
  multiply(reinterpret_cast<Vector*>(output), reinterpret_cast<const Vector*>(input),
           Vector{low, high, low, high}, vectors);

  const std::size_t done = vectors * kLanes;
  multiply(output + done, input + done, factor, job.count - done);
}

constexpr unsigned kThreads = 256;

__global__ void __launch_bounds__(kThreads) scale_rows(const __grid_constant__ Scaling job) {
  switch (job.type) {
    case DataType::float64: scale_row<double, std::uint64_t>(job); break;
    case DataType::float32: scale_row<float, std::uint32_t>(job); break;
    case DataType::float16: scale_row<Float16, std::uint16_t>(job); break;
    case DataType::bfloat16: scale_row<BFloat16, std::uint16_t>(job); break;
    case DataType::float8_e4m3: scale_row<Float8E4M3, std::uint8_t>(job); break;
    case DataType::float8_e5m2: scale_row<Float8E5M2, std::uint8_t>(job); break;
    // A product that wraps has the same bits with and without a sign.
    case DataType::int8:
    case DataType::uint8: scale_row<std::uint8_t, std::uint8_t>(job); break;
    case DataType::int32:
    case DataType::uint32: scale_row<std::uint32_t, std::uint32_t>(job); break;
    case DataType::int64:
    case DataType::uint64: scale_row<std::uint64_t, std::uint64_t>(job); break;
  }
}

}  // namespace

void prepare(Device device) {
  const OnDevice scope(device);
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, scale_rows), "loading a kernel");
}

void scale(Device device, const Scaling& scaling, StreamView stream) {
  constexpr std::size_t kBlockBytes = 4 * sizeof(Vector) * kThreads;
  constexpr std::size_t kMostBlocks = 1024;
  const std::size_t blocks =
      std::min(scaling.count * size_of(scaling.type) / kBlockBytes + 1, kMostBlocks);
  const dim3 grid(static_cast<unsigned>(blocks), static_cast<unsigned>(scaling.rows));
  void* parameters[] = {const_cast<Scaling*>(&scaling)};
  const OnDevice scope(device);
  const auto* kernel = reinterpret_cast<const void*>(scale_rows);
  check(cudaLaunchKernel(kernel, grid, kThreads, parameters, 0, stream.native()),
        "cudaLaunchKernel");
}

}  // namespace symmem::nccl::platform
