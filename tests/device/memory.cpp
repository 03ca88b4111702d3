// One device's properties and kinds of memory, on either back end.

#include <fcntl.h>

#include <algorithm>

#include "device/data.hpp"
#include "os/descriptor.hpp"

namespace symmem::test {

RANK_TEST(LocalDevice, DescribesItself) {
  const Device device = rank.device();
  const DeviceProperties& properties = device.properties();
  EXPECT_FALSE(properties.vendor.empty() || properties.name.empty());
  EXPECT_GT(properties.memory_bytes, 0U);
  EXPECT_GT(properties.processors, 0);
  EXPECT_LT(device.ordinal(), Device::count(device.kind()));
  EXPECT_EQ(Device::parse(to_string(device)), device);
  const bool amd = rank.on_gpu() && device.properties().vendor == "AMD";
  if (amd) {
    EXPECT_EQ(Device::parse("hip"), Device::parse("cuda"));
    EXPECT_EQ(Device::parse(" HIP:" + std::to_string(device.ordinal())), device);
  }
  EXPECT_TRUE(device.can_access(device).available);
  if (!rank.on_gpu()) return;

  EXPECT_TRUE(properties.architecture.starts_with(amd ? "gfx" : "sm_"));
  EXPECT_TRUE(properties.uuid.starts_with("GPU-"));
  EXPECT_EQ(properties.uuid.size(), amd ? 20U : 40U);
  EXPECT_EQ(Device::from_pci_address(properties.pci_address), device);
  EXPECT_FALSE(device.can_access(Device::cpu()).reason.empty());
  EXPECT_TRUE(is_error(error_of([] { return Device::cuda(Device::count(DeviceKind::cuda)); }),
                       ErrorCode::invalid_argument, {"there is no cuda:"}));
}

RANK_TEST(LocalDevice, GivesAReasonForEveryNo) {
  for (int feature = 0; feature <= static_cast<int>(Feature::mps); ++feature) {
    const Support support = rank.device().supports(static_cast<Feature>(feature));
    EXPECT_EQ(support.available, support.reason.empty()) << feature << ": " << support.reason;
  }
}

RANK_TEST(LocalMemory, EveryKindHoldsData) {
  constexpr std::size_t kCount = 3001;
  const Words words = random_words(kCount, 1);
  for (const MemoryKind kind :
       {MemoryKind::device, MemoryKind::pinned_host, MemoryKind::managed, MemoryKind::shareable}) {
    SCOPED_TRACE(static_cast<int>(kind));
    const Memory memory = rank.device().allocate(kCount * 4, kind);
    EXPECT_EQ(memory.size(), kCount * 4);
    store(rank, memory.data(), words);
    EXPECT_TRUE(fetch(rank, memory.data(), kCount) == words);

    const bool for_the_cpu = kind == MemoryKind::pinned_host || kind == MemoryKind::managed;
    ASSERT_EQ(memory.host_accessible(), for_the_cpu || !rank.on_gpu());
    if (memory.host_accessible()) {
      EXPECT_TRUE(std::ranges::equal(memory.span<std::uint32_t>().host(), words));
    }
  }
}

RANK_TEST(LocalMemory, ShareableMemoryStartsZeroed) {
  constexpr std::size_t kCount = 50'000;
  for (int round = 0; round < 3; ++round) {  // Later rounds may get the same pages again.
    rank.device().synchronize();
    const Memory memory = rank.device().allocate(kCount * 4, MemoryKind::shareable);
    EXPECT_TRUE(fetch(rank, memory.data(), kCount) == Words(kCount, 0));
    store(rank, memory.data(), random_words(kCount, round));
  }
}

RANK_TEST(LocalMemory, TooMuchIsAnErrorAndTheDeviceGoesOn) {
  const std::size_t bytes = 4 * rank.device().properties().memory_bytes;
  EXPECT_TRUE(
      is_error(error_of([&] { return rank.device().allocate(bytes, MemoryKind::shareable); }),
               ErrorCode::out_of_memory));
  EXPECT_EQ(fetch(rank, rank.device().allocate(4, MemoryKind::shareable).data(), 1), Words{0});
}

RANK_TEST(LocalMemory, FillsAndCopiesTouchOnlyTheirRange) {
  const Device device = rank.device();
  const Memory memory = device.allocate(64 * 4);
  Words expected = random_words(64, 2);
  store(rank, memory.data(), expected);

  device.fill(at(memory, 5), 0x7E, 14, rank.stream());
  std::fill_n(reinterpret_cast<std::uint8_t*>(expected.data()) + 5, 14, 0x7E);
  device.fill32(at(memory, 10 * 4), 0x80000001, 7, rank.stream());
  std::fill_n(&expected[10], 7, 0x80000001);
  device.copy(at(memory, 40 * 4), memory.data(), 20 * 4, rank.stream());
  std::copy_n(expected.begin(), 20, &expected[40]);
  EXPECT_EQ(fetch(rank, memory.data(), 64), expected);
}

RANK_TEST(LocalMemory, StreamOrderedMemoryMayOutliveItsStream) {
  SKIP_WITHOUT(Feature::stream_ordered_memory);
  const Device device = rank.device();
  std::optional<Stream> stream = device.create_stream();
  const Memory memory = device.allocate(4096, MemoryKind::device, {.stream = *stream});
  device.fill32(memory.data(), 77, 1024, *stream);
  stream->synchronize();
  stream.reset();
  EXPECT_TRUE(fetch(rank, memory.data(), 1024) == Words(1024, 77));
}

RANK_TEST(LocalMemory, RegisteredMemoryIsTheCallersAndCanBeRegisteredAgain) {
  SKIP_WITHOUT(Feature::host_registration);
  Words words(4096, 0);
  for (std::uint32_t round = 1; round <= 3; ++round) {
    const Memory registered = rank.device().register_host(words.data(), words.size() * 4);
    rank.stream().write_value(registered.span<std::uint32_t>().data() + 2000, round);
    rank.stream().synchronize();
    EXPECT_EQ(words[2000], round);
  }
}

RANK_TEST(LocalMemory, RdmaMemoryWorksOrIsRefusedWithTheReason) {
  const auto allocate = [&] {
    return rank.device().allocate(4096, MemoryKind::shareable, {.rdma = true});
  };
  if (const Support rdma = rank.device().supports(Feature::rdma); !rdma) {
    EXPECT_TRUE(is_error(error_of(allocate), ErrorCode::unsupported, {rdma.reason}));
    return;
  }
  const Memory memory = allocate();
  store(rank, memory.data(), random_words(1024, 3));
  EXPECT_TRUE(fetch(rank, memory.data(), 1024) == random_words(1024, 3));
}

RANK_TEST(LocalMemory, DmaBufExportWorksOrIsRefusedWithTheReason) {
  constexpr std::size_t kBlockBytes = 128 << 10;
  const Device device = rank.device();
  const Memory memory = device.allocate(kBlockBytes, MemoryKind::shareable);
  const auto export_from = [&](const void* data) {
    return os::Descriptor(device.export_dma_buf(data, kBlockBytes));
  };
  if (const Support dma_buf = device.supports(Feature::dma_buf); !dma_buf) {
    EXPECT_TRUE(is_error(error_of([&] { return export_from(memory.data()); }),
                         ErrorCode::unsupported, {dma_buf.reason}));
    return;
  }

  const os::Descriptor descriptor = export_from(memory.data());
  EXPECT_GE(::lseek(descriptor.get(), 0, SEEK_END), static_cast<off_t>(kBlockBytes));
  EXPECT_EQ(::fcntl(descriptor.get(), F_GETFD), FD_CLOEXEC);
  EXPECT_TRUE(is_error(error_of([&] { return export_from(at(memory, 64)); }),
                       ErrorCode::invalid_argument, {"page"}));
  const Memory pinned = device.allocate(4 << 20, MemoryKind::pinned_host);
  EXPECT_TRUE(
      is_error(error_of([&] { return export_from(pinned.data()); }), ErrorCode::invalid_argument));
}

}  // namespace symmem::test
