// `copy` and `reduce` at every scope, against the scalar reference.

#include <symmem/device/kernel.cuh>

#include "harness/suite.hpp"
#include "kernels/sheet.hpp"
#include "workload/random.hpp"

namespace symmem::test {
namespace {

constexpr std::size_t kOutputs = 256 << 10;  // Where outputs start. Inputs lie before them.

enum class Extent { thread, warp, block, grid };

struct Job {
  Extent extent;
  std::size_t input;
  std::size_t output;
  std::size_t count;
};

/// Blocks end in a partial warp.
constexpr dim3 kThreads(25, 4);

template <class Work>
__device__ void in_scope(Extent extent, Work work) {
  const unsigned index = device::Grid().index;
  if (extent == Extent::thread && index == 7) work(device::Thread());
  if (extent == Extent::warp && index / 32 == 1) work(device::Warp());
  if (extent == Extent::block && blockIdx.x == 1) work(device::Block());
  if (extent == Extent::grid) work(device::Grid());
}

template <class T, class Op>
__global__ void reduce_from_all(BufferHandle buffer, Job job, Op op) {
  in_scope(job.extent, [&](device::Threads threads) {
    const device::Places inputs((buffer.data + job.input).as<T>(), buffer.group.size);
    device::reduce(threads, (buffer.data + job.output).as<T>()[buffer.group.rank], inputs,
                   job.count, op);
  });
}

__global__ void copy_to_all(BufferHandle buffer, Job job) {
  in_scope(job.extent, [&](device::Threads threads) {
    const device::Places outputs(buffer.data + job.output + buffer.group.rank * job.count,
                                 buffer.group.size);
    device::copy(threads, outputs, buffer.local<std::byte>() + job.input, job.count);
  });
}

Job random_job(int round, std::size_t element, std::size_t most) {
  Random random(suite_seed(), round, element);
  const auto skew = [&] { return round % 8 < 4 ? 0 : random.below(std::size_t{16}) * element; };
  return {static_cast<Extent>(round % 4), skew(), kOutputs + skew(), random.size(most)};
}

template <class T, class Op>
void check_reduce(Rank& rank, Op op, ReduceOp reference_op) {
  constexpr DataType kType = kDataTypeOf<T>;
  Sheet sheet(rank, rank.group(), 2 * kOutputs);
  Data data(rank.size(), is_float(kType) ? tame_values(suite_seed()) : varied_values(suite_seed()));
  for (int round = 0; round < 32; ++round) {
    const Job job = random_job(round, sizeof(T), (kOutputs - 128) / sizeof(T));
    sheet.poison();
    data.input(kType, rank.index()).copy(round, job.count, sheet.image(job.input));
    sheet.upload();
    reduce_from_all<T><<<3, kThreads, 0, rank.stream().native()>>>(sheet.handle(), job, op);
    data.reduced(kType, reference_op).copy(round, job.count, sheet.image(job.output));
    EXPECT_TRUE(sheet.matches()) << "round " << round << ", " << job.count << " elements";
  }
}

RANK_TEST(Vectors, SumAtEveryScope) { check_reduce<BFloat16>(rank, device::Sum(), ReduceOp::sum); }

RANK_TEST(Vectors, ReduceWithAnOpChosenAtRunTime) {
  check_reduce<std::int32_t>(rank, ReduceOp::min, ReduceOp::min);
}

RANK_TEST(Vectors, CopyAtEveryScope) {
  Sheet sheet(rank, rank.group(), 2 * kOutputs);
  Data data(rank.size(), varied_values(suite_seed()));
  for (int round = 0; round < 32; ++round) {
    Job job = random_job(round, 1, (kOutputs - 128) / rank.size());
    if (round % 8 < 4) job.count -= job.count % 16;
    sheet.poison();
    data.input(DataType::uint8, rank.index()).copy(round, job.count, sheet.image(job.input));
    sheet.upload();
    copy_to_all<<<3, kThreads, 0, rank.stream().native()>>>(sheet.handle(), job);
    for (int peer = 0; peer < rank.size(); ++peer) {
      data.input(DataType::uint8, peer)
          .copy(round, job.count, sheet.image(job.output + peer * job.count));
    }
    EXPECT_TRUE(sheet.matches()) << "round " << round << ", " << job.count << " bytes";
  }
}

}  // namespace
}  // namespace symmem::test
