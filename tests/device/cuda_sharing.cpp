// Sharing memory that a CUDA program already has, and sharing without virtual memory.

#include "device/raw_driver.hpp"

namespace symmem::test {
namespace {

using gpu::byte_pointer;

/// Allocations of one granule each, side by side in one reservation, as a caching allocator has.
class UsersVirtualMemory {
 public:
  UsersVirtualMemory(Rank& rank, int pieces, CUmemAllocationHandleType types) : pieces_(pieces) {
    properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties_.requestedHandleTypes = types;
    properties_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties_.location.id = rank.device().ordinal();
    driver_.cuMemGetAllocationGranularity(&granule_, &properties_,
                                          CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    driver_.cuMemAddressReserve(&base_, pieces * granule_, 0, 0, 0);
    for (int piece = 0; piece < pieces; ++piece) map(piece);
  }

  UsersVirtualMemory(const UsersVirtualMemory&) = delete;
  UsersVirtualMemory& operator=(const UsersVirtualMemory&) = delete;

  /// Puts new memory behind the same addresses.
  void remap(int piece) const {
    driver_.cuMemUnmap(base_ + piece * granule_, granule_);
    map(piece);
  }

  ~UsersVirtualMemory() {
    for (int piece = 0; piece < pieces_; ++piece) {
      EXPECT_TRUE(driver_.cuMemUnmap.attempt(base_ + piece * granule_, granule_));
    }
    EXPECT_TRUE(driver_.cuMemAddressFree.attempt(base_, pieces_ * granule_));
  }

  [[nodiscard]] std::byte* piece(int index) const { return byte_pointer(base_ + index * granule_); }

 private:
  void map(int piece) const {
    const CUmemAccessDesc access{properties_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle = 0;
    driver_.cuMemCreate(&handle, granule_, &properties_, 0);
    driver_.cuMemMap(base_ + piece * granule_, granule_, 0, handle, 0);
    driver_.cuMemSetAccess(base_ + piece * granule_, granule_, &access, 1);
    driver_.cuMemRelease(handle);  // The mapping keeps the memory.
  }

  const gpu::Driver& driver_ = raw_driver();
  CUmemAllocationProp properties_{};
  int pieces_;
  std::size_t granule_ = 0;
  CUdeviceptr base_ = 0;
};

}  // namespace

RANK_TEST(CudaSharing, ARangeOfTheUsersVirtualMemory) {
  SKIP_WITHOUT(Feature::descriptor_handles);
  const UsersVirtualMemory memory(rank, 3, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  std::byte* local = memory.piece(1) + 4096 + 16;
  const Buffer buffer = rank.group().rendezvous(local, kBytes);
  EXPECT_NE(buffer.handle().data.stride, 0U);
  expect_shared(rank, buffer, local);
  expect_reduces(rank, rank.group(), buffer);

  EXPECT_TRUE(
      is_error(error_of([&] { return rank.group().rendezvous(memory.piece(2) - 64, kBytes); }),
               ErrorCode::invalid_argument, {"allocation ends after 64"}));
}

RANK_TEST(CudaSharing, NewMemoryAtAnOldAddressIsMappedAnew) {
  SKIP_WITHOUT(Feature::descriptor_handles);
  std::vector<Buffer> stale;
  for (int round = 0; round < 3; ++round) {
    const UsersVirtualMemory memory(rank, 1, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    stale.push_back(rank.group().rendezvous(memory.piece(0), kBytes));
    expect_shared(rank, stale.back(), memory.piece(0));
  }
}

RANK_TEST(CudaSharing, NewMemoryInAnOldReservationIsMappedAnew) {
  SKIP_WITHOUT(Feature::descriptor_handles);
  const UsersVirtualMemory memory(rank, 1, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  std::vector<Buffer> stale;
  for (int round = 0; round < 3; ++round) {
    stale.push_back(rank.group().rendezvous(memory.piece(0), kBytes));
    expect_shared(rank, stale.back(), memory.piece(0));
    memory.remap(0);
  }
}

RANK_TEST(CudaSharing, VirtualMemoryThatCannotBeExportedIsRefused) {
  SKIP_WITHOUT(Feature::virtual_memory);
  const UsersVirtualMemory memory(rank, 1, CU_MEM_HANDLE_TYPE_NONE);
  EXPECT_TRUE(is_error(error_of([&] { return rank.group().rendezvous(memory.piece(0), kBytes); }),
                       ErrorCode::invalid_argument, {"CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR"}));
}

RANK_TEST(CudaSharing, StreamOrderedMemoryIsRefused) {
  SKIP_WITHOUT(Feature::stream_ordered_memory);
  const Memory memory =
      rank.device().allocate(kBytes, MemoryKind::device, {.stream = rank.stream()});
  rank.stream().synchronize();
  EXPECT_TRUE(is_error(error_of([&] { return rank.group().rendezvous(memory.data(), kBytes); }),
                       ErrorCode::invalid_argument, {"stream-ordered"}));
}

RANK_TEST(CudaSharing, CudaMallocMemoryInTwoGroups) {
  SKIP_WITHOUT(Feature::legacy_ipc);
  Group other = rank.make_group();
  const Memory neighbour =
      // So that the next allocation has an offset in the driver's 2 MiB.
      rank.device().allocate(512);
  const Memory memory = rank.device().allocate(2 * kBytes);
  std::byte* local = at(memory, 16 * static_cast<std::size_t>(rank.index() + 1));
  const Buffer first = rank.group().rendezvous(local, kBytes);
  const Buffer second = other.rendezvous(local, kBytes);
  EXPECT_EQ(first.handle().data.stride, 0U);
  for (int peer = 0; peer < rank.size(); ++peer) {
    EXPECT_EQ(first.peer(peer).data(), second.peer(peer).data());
  }
  expect_shared(rank, first, local);
  expect_reduces(rank, other, second);
}

RANK_TEST(CudaSharing, RanksMayMixCudaMallocAndVirtualMemory) {
  SKIP_WITHOUT(Feature::legacy_ipc);
  const Memory memory = rank.device().allocate(
      kBytes, rank.index() == 0 ? MemoryKind::device : MemoryKind::shareable);
  const Buffer buffer = rank.group().rendezvous(memory.data(), kBytes);
  expect_shared(rank, buffer, memory.data());
  expect_reduces(rank, rank.group(), buffer);
}

RANK_TEST(CudaSharing, AGroupWithoutVirtualMemoryUsesLegacyIpc) {
  SKIP_WITHOUT(Feature::legacy_ipc);
  Group group = rank.make_group({}, {{"SYMMEM_VMM", "0"}});
  for (int round = 0; round < 3; ++round) {
    const Buffer buffer = group.allocate(kBytes);
    EXPECT_EQ(buffer.handle().data.stride, 0U);
    EXPECT_EQ(buffer.handle().multicast, nullptr);
    EXPECT_TRUE(fetch(rank, buffer.peer(0).data(), kBytes / 4) == Words(kBytes / 4, 0));
    rank.meet();
    expect_shared(rank, buffer, buffer.local().data());
    expect_reduces(rank, group, buffer);
  }
}

}  // namespace symmem::test
