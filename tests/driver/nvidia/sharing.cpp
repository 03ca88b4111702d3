// The ways to share memory that only CUDA has.

#include "backend/gpu/driver/borrowed_handles.hpp"
#include "backend/gpu/driver/driver_resources.hpp"
#include "driver/cluster.hpp"

namespace symmem::test {

TEST(Sharing, RanksThatAllSeeOrdinalZeroAreOnDifferentGpus) {
  Cluster(isolated_gpus(3), {.multicast = true}).run([](Member& member) {
    EXPECT_EQ(member.gpu.ordinal(), 0);
    const backend::Window window = member.make_mapper()->allocate(member.team, kBytes, true);
    EXPECT_NE(window.multicast, nullptr);  // Which ranks that shared a GPU would not get.
    member.expect_shared(window, kBytes);
  });
}

TEST(Sharing, FabricHandlesCrossMachines) {
  Cluster(isolated_gpus(4, /*machines=*/2), {.multicast = true, .fabric_permitted = true})
      .run([](Member& member) {
        member.share_in_every_way({}, /*flat=*/true);
        const auto mapper = member.make_mapper();
        EXPECT_NE(mapper->allocate(member.team, kBytes, true).multicast, nullptr);
        const auto memory = member.gpu.allocate(kBytes, MemoryKind::device, {});
        EXPECT_TRUE(is_error(error_of([&] { return mapper->identify(memory->data, kBytes); }),
                             ErrorCode::invalid_argument, {"cannot leave its machine"}));
      });
}

TEST(Sharing, MachinesWithoutFabricHandlesAreAnError) {
  const auto expect_refusal = [](bool permitted, bool wanted, std::string_view reason) {
    Cluster(isolated_gpus(2, 2), {.fabric_permitted = permitted}).run([&](Member& member) {
      Settings settings;
      settings.fabric = wanted;
      EXPECT_TRUE(is_error(error_of([&] { return member.make_mapper(settings); }),
                           ErrorCode::unsupported, {"spans machines", reason}));
    });
  };
  expect_refusal(false, true, "CUDA_ERROR_NOT_PERMITTED");
  expect_refusal(true, false, "SYMMEM_FABRIC is off");
}

TEST(Sharing, OneRankWithoutFabricHandlesMovesAllToDescriptors) {
  Cluster cluster(process_per_gpu(3), {.fabric_permitted = true});
  substitute::sabotage([trial = true](std::string_view call, int process) mutable {
    const bool refuse = call == "cuMemCreate" && process == 1 && std::exchange(trial, false);
    return refuse ? CUDA_ERROR_NOT_PERMITTED : CUDA_SUCCESS;
  });
  cluster.run([](Member& member) {
    const backend::Window window = member.make_mapper()->allocate(member.team, kBytes, false);
    const auto scope = member.gpu.enter();
    gpu::BorrowedHandles handles(member.gpu);
    CUmemAllocationProp properties{};
    member.gpu.driver().cuMemGetAllocationPropertiesFromHandle(&properties,
                                                               handles.borrow(window.peers[0]));
    EXPECT_EQ(properties.requestedHandleTypes, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    member.expect_shared(window, kBytes);
  });
}

TEST(Sharing, TheProgramsVirtualMemoryIsMappedThroughAHandleOfOurOwn) {
  Cluster(process_per_gpu(2), {.multicast = true}).run([](Member& member) {
    const auto mapper = member.make_mapper();
    const auto scope = member.gpu.enter();
    gpu::DriverResources program(member.gpu);
    const std::size_t bytes = 2 * substitute::Hardware{}.multicast_granularity;
    const gpu::Handle theirs = program.create_memory(bytes, /*fabric=*/false);
    std::byte* data = gpu::byte_pointer(program.reserve_and_map(bytes, bytes, theirs));

    const backend::Window window = mapper->map(member.team, data, kBytes, true);
    gpu::BorrowedHandles handles(member.gpu);
    EXPECT_EQ(handles.borrow(data), theirs);
    EXPECT_NE(handles.borrow(window.base + member.rank * window.stride), theirs);
    EXPECT_NE(window.multicast, nullptr);
    member.expect_shared(window, kBytes);
  });
}

TEST(Sharing, AThousandRoundsFitInLittleMemory) {
  for (const Topology& topology : {process_per_gpu(2), threads_on_gpus({0, 1})}) {
    Cluster(topology, {.memory_bytes = 8 << 20, .multicast = true}).run([](Member& member) {
      for (int round = 0; round < 1000; ++round) {
        const backend::Window window = member.make_mapper()->allocate(member.team, 64, true);
        ASSERT_NE(window.base, nullptr);
      }
    });
  }
}

}  // namespace symmem::test
