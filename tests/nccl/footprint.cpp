// How much of a GPU a communicator takes. It needs a process of its own, in which no earlier
// communicator is being released.
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <cstdio>

#include <nccl.h>

namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;
constexpr int kRanks = 4;

using Communicators = std::array<ncclComm_t, kRanks>;

std::size_t free_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
  return free;
}

Communicators all_on_one_gpu() {
  constexpr std::array<int, kRanks> kDevices{};
  Communicators all{};
  EXPECT_EQ(ncclCommInitAll(all.data(), kRanks, kDevices.data()), ncclSuccess)
      << ncclGetLastError(nullptr);
  return all;
}

TEST(Footprint, OfASecondCommunicatorIsAtMost32MiBARank) {
  const Communicators first = all_on_one_gpu();  // Loads the kernels.
  const std::size_t before = free_bytes();
  const Communicators second = all_on_one_gpu();
  const std::size_t each = (before - free_bytes()) / kRanks;
  EXPECT_GE(each, kMiB);
  EXPECT_LE(each, 32 * kMiB);
  for (const Communicators& all : {first, second}) {
    for (ncclComm_t comm : all) EXPECT_EQ(ncclCommDestroy(comm), ncclSuccess);
  }
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (int count = 0; cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
    std::puts("Skipped: there is no GPU");
    return 77;
  }
  return RUN_ALL_TESTS();
}
