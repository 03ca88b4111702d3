#include "backend/gpu/local.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include <symmem/device/accumulator.cuh>

#include <symmem/dispatch.hpp>

namespace symmem::gpu {
namespace {

using backend::Conversion;
using backend::LocalFold;
using backend::RowCopy;
using device::Vector;

constexpr int kLocalThreads = 512;

template <class Body>
__device__ void for_each_index(std::size_t count, Body body) {
  const std::size_t threads = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += threads) {
    body(index);
  }
}

template <class T>
__global__ void __launch_bounds__(kLocalThreads) fold_partials(const LocalFold job) {
  for_each_index(divide_up(job.bytes, sizeof(Vector)), [&](std::size_t index) {
    const auto load = [&](int from) {
      return reinterpret_cast<const Vector*>(job.source(from))[index];
    };
    device::Accumulator<T> total(load(0), job.op);
    for (int from = 1; from < job.count; ++from) total.add(load(from));
    reinterpret_cast<Vector*>(job.own)[index] = total.result(job.divisor);
  });
}

template <class Unit>
__device__ void copy_units(const RowCopy& job) {
  for_each_index(job.part.bytes / sizeof(Unit), [&](std::size_t index) {
    const std::size_t offset = job.part.offset + index * sizeof(Unit);
    const std::byte* from = job.from + offset / job.width * job.pitch + offset % job.width;
    reinterpret_cast<Unit*>(job.to)[index] = *reinterpret_cast<const Unit*>(from);
  });
}

__global__ void __launch_bounds__(kLocalThreads) copy_rows(const RowCopy job) {
  const std::size_t bits = reinterpret_cast<std::uintptr_t>(job.to) |
                           reinterpret_cast<std::uintptr_t>(job.from) | job.width | job.pitch |
                           job.part.offset | job.part.bytes;
  bits % sizeof(Vector) == 0 ? copy_units<Vector>(job) : copy_units<std::byte>(job);
}

template <class From, class To>
__device__ void convert_elements(const Conversion& job) {
  using Source = device::Format<From>;
  using Input = Source::Stored;
  using Result = device::Format<To>;
  using Output = Result::Stored;
  const auto* from = reinterpret_cast<const Input*>(job.from);
  auto* to = reinterpret_cast<Output*>(job.to);
  for_each_index(job.count, [&](std::size_t index) {
    to[index] = Result::narrow(Source::widen(from[index]));
  });
}

template <class Narrow>
__device__ void convert_as(const Conversion& job) {
  job.widens ? convert_elements<Narrow, float>(job) : convert_elements<float, Narrow>(job);
}

__global__ void __launch_bounds__(kLocalThreads) convert(const Conversion job) {
  switch (job.narrow_type) {
    case DataType::float8_e4m3: convert_as<Float8E4M3>(job); break;
    case DataType::float8_e5m2: convert_as<Float8E5M2>(job); break;
    default: convert_as<Float16>(job); break;
  }
}

}  // namespace

const void* copy_rows_kernel() { return reinterpret_cast<const void*>(&copy_rows); }

backend::LocalWork make_local_work(Context& context, int max_blocks) {
  const auto load = [&](auto* kernel) {
    return context.load(reinterpret_cast<const void*>(kernel));
  };
  const auto launch = [&context, max_blocks](const Kernel& kernel, std::size_t bytes,
                                             const void* job, StreamView stream) {
    const std::size_t wanted = divide_up(bytes, kLocalThreads * sizeof(Vector));
    const auto blocks = static_cast<int>(std::clamp<std::size_t>(wanted, 1, max_blocks));
    context.launch(kernel, {blocks, kLocalThreads}, job, stream);
  };

  std::array<Kernel, kAllDataTypes.size()> folds;
  for (std::size_t type = 0; type < folds.size(); ++type) {
    folds[type] = dispatch(static_cast<DataType>(type),
                           [&]<class T>(std::type_identity<T>) { return load(&fold_partials<T>); });
  }
  return {[=](const LocalFold& job, StreamView stream) {
            launch(folds[static_cast<std::size_t>(job.type)], job.bytes, &job, stream);
          },
          [=, kernel = context.load(copy_rows_kernel())](const RowCopy& job, StreamView stream) {
            launch(kernel, job.part.bytes, &job, stream);
          },
          [=, kernel = load(&convert)](const Conversion& job, StreamView stream) {
            launch(kernel, job.count * sizeof(Vector), &job, stream);  // A thread an element.
          }};
}

}  // namespace symmem::gpu
