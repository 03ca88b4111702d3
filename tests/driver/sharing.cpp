// The ways to share memory, on topologies that the test hardware lacks.

#include <fcntl.h>

#include "backend/gpu/driver/driver_resources.hpp"
#include "backend/gpu/driver/links.hpp"
#include "driver/cluster.hpp"

namespace symmem::test {
namespace {

using substitute::calls;

void share_flat(Member& member) { member.share_in_every_way({}, /*flat=*/true); }

}  // namespace

TEST(Sharing, WorksWhereverRanksSit) {
  for (const bool fabric : {false, true}) {
    for (const Topology& topology :
         {process_per_gpu(1), process_per_gpu(4), processes_on_one_gpu(3), threads_on_gpus({0, 0}),
          threads_on_gpus({0, 1, 2, 1}),
          Topology{{{{0, 1}}, {{1, 0}}}, {{0, 0}, {1, 0}, {0, 1}, {1, 0}}}}) {
      Cluster(topology, {.fabric_permitted = fabric}).run(share_flat);
    }
  }
}

TEST(Sharing, WorksAtTheLimitOfRanks) {
  Cluster(threads_on_gpus(std::vector<int>(kMaxGpuRanks, 0))).run([](Member& member) {
    member.expect_shared(member.make_mapper()->allocate(member.team, 64, true), 64);
  });
}

TEST(Sharing, FallsBackToLegacyIpc) {
  for (const Topology& topology :
       {process_per_gpu(3), processes_on_one_gpu(2), threads_on_gpus({0, 1, 0})}) {
    Cluster cluster(topology, {.virtual_memory = false});
    cluster.run([](Member& member) { member.share_in_every_way({}, /*flat=*/false); });
    EXPECT_EQ(calls("cuMemCreate"), 0);
  }
  Settings settings;
  settings.virtual_memory = false;
  Cluster(process_per_gpu(2), {.multicast = true}).run([&](Member& member) {
    member.share_in_every_way(settings, /*flat=*/false);
  });
}

TEST(Sharing, AnIpcHandleOpensOnceInAProcess) {
  Cluster cluster({{{{0}}, {{0}}}, {{0, 0}, {0, 0}, {1, 0}, {1, 0}}});
  cluster.run([](Member& member) {
    const auto memory = member.gpu.allocate(kBytes, MemoryKind::device, {});
    const auto first = member.make_mapper()->map(member.team, memory->data, kBytes, false);
    const auto second = member.make_mapper()->map(member.team, memory->data, kBytes, false);
    EXPECT_EQ(first.peers, second.peers);
    member.expect_shared(second, kBytes);
  });
  EXPECT_EQ(calls("cuIpcOpenMemHandle"), 4);  // Two processes open two allocations each.
}

TEST(Sharing, AWindowOutlivesItsPeers) {
  for (const bool virtual_memory : {true, false}) {
    Cluster(threads_on_gpus({0, 0}), {.virtual_memory = virtual_memory}).run([](Member& member) {
      backend::Window window = member.make_mapper()->allocate(member.team, kBytes, false);
      member.expect_shared(window, kBytes);
      if (member.rank == 0) window = {};
      member.flush();
      member.meet();
      EXPECT_TRUE(member.rank == 0 || is_all(window.peers[0], kBytes, std::byte{1}));
    });
  }
}

TEST(Sharing, AMappingIsReusedOnlyForTheSameAllocationsOnAllRanks) {
  Cluster(process_per_gpu(2)).run([](Member& member) {
    const auto mapper = member.make_mapper();
    const auto first = member.gpu.allocate(kBytes, MemoryKind::shareable, {});
    const auto second = member.gpu.allocate(kBytes, MemoryKind::shareable, {});
    EXPECT_EQ(mapper->identify(first->data, 8), mapper->identify(first->data + 800, 8));
    EXPECT_NE(mapper->identify(first->data, 8), mapper->identify(second->data, 8));

    const auto map = [&](std::byte* data) { return mapper->map(member.team, data, 1000, false); };
    const backend::Window both_first = map(first->data);
    const backend::Window crossed = map(member.rank == 0 ? first->data : second->data);
    EXPECT_NE(crossed.owner, both_first.owner);
    member.expect_shared(crossed, 1000);

    const backend::Window shifted = map(first->data + (member.rank == 0 ? 0 : 2000));
    EXPECT_EQ(shifted.owner, both_first.owner);
    EXPECT_EQ(shifted.stride, 0U);
    member.expect_shared(shifted, 1000);
  });
}

TEST(Sharing, NoReferenceToTheProgramsHandleOutlastsTheCall) {
  Cluster(process_per_gpu(1)).run([](Member& member) {
    const auto mapper = member.make_mapper();
    const auto memory = member.gpu.allocate(kBytes, MemoryKind::shareable, {});
    member.flush();
    const int references = substitute::count_objects()["handle"];
    static_cast<void>(mapper->identify(memory->data, kBytes));
    const backend::Window window = mapper->map(member.team, memory->data, kBytes, false);
    EXPECT_EQ(substitute::count_objects()["handle"], references);
    member.expect_shared(window, kBytes);
  });
}

TEST(Sharing, GpusWithoutPeerAccessShareHostMemory) {
  Cluster(process_per_gpu(3), {.peer_access = false}).run([](Member& member) {
    const auto mapper = gpu::open_links(member.gpu, member.team, {}).mapper;
    const backend::Window window = mapper->allocate(member.team, kBytes, true);
    for (const std::byte* copy : window.peers) EXPECT_TRUE(is_all(copy, kBytes, std::byte{0}));
    member.expect_shared(window, kBytes);

    const auto memory = member.gpu.allocate(kBytes, MemoryKind::shareable, {});
    const backend::Window own = mapper->map(member.team, memory->data, kBytes, true);
    for (int rank = 0; rank < 3; ++rank)
      EXPECT_EQ(own.peers[rank], rank == member.rank ? memory->data : nullptr);
  });
}

TEST(Sharing, AnotherGpusMemoryIsRefused) {
  Cluster(threads_on_gpus({0, 1})).run([](Member& member) {
    const auto mapper = member.make_mapper();
    gpu::Gpu& other = member.gpu.process().gpu(1 - member.rank);
    for (const MemoryKind kind : {MemoryKind::shareable, MemoryKind::device}) {
      const auto memory = other.allocate(kBytes, kind, {});
      EXPECT_TRUE(is_error(error_of([&] { return mapper->identify(memory->data, kBytes); }),
                           ErrorCode::invalid_argument, {"but this rank is on cuda:"}));
    }
  });
}

TEST(Sharing, ExportedDescriptorsAreNotInherited) {
  const Cluster cluster(process_per_gpu(1));
  const auto scope = cluster.gpu().enter();
  gpu::DriverResources resources(cluster.gpu());
  const gpu::Handle memory = resources.create_memory(memory_granularity(cluster.gpu()), false);
  const gpu::ShareableHandle shareable =
      export_handle(cluster.gpu(), memory, gpu::Path::descriptor);
  EXPECT_EQ(::fcntl(shareable.descriptor->get(), F_GETFD), FD_CLOEXEC);
}

}  // namespace symmem::test
