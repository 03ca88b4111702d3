// Multicast set-up and teardown. The substitute checks the order of the calls.

#include <array>

#include "driver/cluster.hpp"

namespace symmem::test {
namespace {

using substitute::calls;

constexpr substitute::Hardware kSwitch{.multicast = true};

/// Collective. All ranks have a multicast address or none has, and the window works either way.
void expect_window(Member& member, const backend::Window& window, bool multicast) {
  EXPECT_EQ(window.multicast != nullptr, multicast);
  member.expect_shared(window, kBytes);
}

void expect_allocation(Member& member, bool multicast, const Settings& settings = {}) {
  const backend::Window window = member.make_mapper(settings)->allocate(member.team, kBytes, true);
  for (const std::byte* copy : window.peers) EXPECT_TRUE(is_all(copy, kBytes, std::byte{0}));
  expect_window(member, window, multicast);
}

}  // namespace

TEST(Multicast, IsSetUpCheckedAndTornDown) {
  for (const bool fabric : {false, true}) {
    for (const Topology& topology : {process_per_gpu(8), threads_on_gpus({0, 1, 2})}) {
      Cluster cluster(topology, {.multicast = true, .fabric_permitted = fabric});
      cluster.run([](Member& member) { expect_allocation(member, true); });
      EXPECT_EQ(cluster.resources(), substitute::ObjectCounts());
      EXPECT_EQ(calls("cuMulticastCreate"), 1);
      EXPECT_EQ(calls("cuLaunchKernel"), std::ssize(topology.ranks));
      EXPECT_EQ(calls("cuMulticastUnbind"), std::ssize(topology.ranks));
    }
  }
}

TEST(Multicast, IsNotTriedWhereItIsUnwantedOrImpossible) {
  Settings off;
  off.multicast = false;
  const auto expect_untried = [](const Topology& topology, const auto& body) {
    Cluster cluster(topology, kSwitch);
    cluster.run(body);
    EXPECT_EQ(calls("cuMulticastCreate"), 0);
  };
  const auto without = [](Member& member) { expect_allocation(member, false); };
  expect_untried(process_per_gpu(1), without);
  expect_untried(processes_on_one_gpu(2), without);
  expect_untried(threads_on_gpus({0, 1, 0}), without);
  expect_untried(process_per_gpu(2),
                 [&](Member& member) { expect_allocation(member, false, off); });
  expect_untried(process_per_gpu(2), [](Member& member) {
    expect_window(member, member.make_mapper()->allocate(member.team, kBytes, false), false);
  });
}

TEST(Multicast, AllRanksFallBackWhenAStepFailsOnOne) {
  const std::pair<std::string_view, int> steps[] = {{"cuMulticastGetGranularity", 1},
                                                    {"cuMulticastCreate", 0},
                                                    {"cuMulticastAddDevice", 2},
                                                    {"cuMulticastBindMem", 1},
                                                    {"cuLaunchKernel", 2}};
  for (const auto& step : steps) {
    SCOPED_TRACE(step.first);
    Cluster cluster(process_per_gpu(3), kSwitch);
    substitute::sabotage([&](std::string_view call, int process) {
      return std::pair(call, process) == step ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
    });
    cluster.run([](Member& member) { expect_allocation(member, false); });
  }
}

TEST(Multicast, AllRanksFallBackWhenMappingFailsOnOne) {
  Cluster cluster(process_per_gpu(3), kSwitch);
  substitute::sabotage([bound = false](std::string_view call, int process) mutable {
    bound |= call == "cuMulticastBindMem" && process == 1;
    return bound && call == "cuMemMap" && process == 1 ? CUDA_ERROR_ILLEGAL_STATE : CUDA_SUCCESS;
  });
  cluster.run([](Member& member) { expect_allocation(member, false); });
  EXPECT_EQ(calls("cuLaunchKernel"), 0);
}

TEST(Multicast, ASwitchThatAddsWronglyIsNotUsed) {
  Cluster(process_per_gpu(3), {.multicast = true, .switch_drops_an_addend = true})
      .run([](Member& member) { expect_allocation(member, false); });
}

TEST(Multicast, BuffersGoWithoutWhileTheSwitchIsOutOfSlots) {
  Cluster(process_per_gpu(3), {.multicast_slots = 2, .multicast = true}).run([](Member& member) {
    const auto mapper = member.make_mapper();
    std::vector<backend::Window> windows;
    for (int index = 0; index < 3; ++index) {
      windows.push_back(mapper->allocate(member.team, kBytes, true));
      expect_window(member, windows.back(), index < 2);
    }
    windows.front() = {};
    member.flush();
    expect_window(member, mapper->allocate(member.team, kBytes, true), true);
  });
}

TEST(Multicast, LeavesMostOfTheSwitchsSlotsToOthers) {
  Cluster cluster(process_per_gpu(2), kSwitch);
  cluster.run([](Member& member) {
    const std::array groups{member.make_mapper(), member.make_mapper()};
    std::vector<backend::Window> windows;
    for (int index = 0; index < 34; ++index) {
      windows.push_back(groups[index % 2]->allocate(member.team, kBytes, true));
      EXPECT_EQ(windows.back().multicast != nullptr, index < 32) << index;
    }
    windows.front() = {};
    expect_allocation(member, true);
  });
}

TEST(Multicast, AllRanksGoWithoutWhenOneIsAtItsLimitOfSlots) {
  Cluster(process_per_gpu(3), kSwitch).run([](Member& member) {
    Settings settings;
    settings.multicast_slots = member.rank == 2 ? 1 : 100;
    const backend::Window first = member.make_mapper(settings)->allocate(member.team, kBytes, true);
    expect_window(member, first, true);
    expect_allocation(member, false, settings);
  });
}

TEST(Multicast, SizesAreRoundedToBothGranularities) {
  constexpr std::size_t kLarge = 1 << 20;
  for (const auto& hardware :
       {substitute::Hardware{.multicast_granularity = kLarge, .multicast = true},
        substitute::Hardware{.granularity = kLarge, .multicast = true}}) {
    Cluster(process_per_gpu(2), hardware).run([&](Member& member) {
      const backend::Window window = member.make_mapper()->allocate(member.team, kLarge + 1, true);
      EXPECT_EQ(window.stride, 2 * kLarge);
      expect_window(member, window, true);
    });
  }
}

TEST(Multicast, MemoryInUseIsBoundWithoutBeingTouched) {
  Cluster cluster(process_per_gpu(3), kSwitch);
  cluster.run([](Member& member) {
    const auto mapper = member.make_mapper();
    const auto memory = member.gpu.allocate(4 * kBytes, MemoryKind::shareable, {});
    std::fill_n(memory->data, memory->size, std::byte{0x3C});
    const auto map = [&](std::size_t offset, bool multicast) {
      return mapper->map(member.team, memory->data + offset, kBytes, multicast);
    };
    const backend::Window plain = map(0, false);
    const backend::Window first = map(0, true);
    const backend::Window second = map(kBytes, true);
    EXPECT_TRUE(is_all(memory->data, memory->size, std::byte{0x3C}));

    EXPECT_EQ(plain.multicast, nullptr);
    EXPECT_EQ(second.multicast, first.multicast + kBytes);
    expect_window(member, first, true);
    expect_window(member, map(0, false), false);
    expect_window(member, map(16 * static_cast<std::size_t>(member.rank), true), false);
  });
  EXPECT_EQ(calls("cuMulticastCreate"), 1);
}

TEST(Multicast, CoversOnlyTheWholeGranulesOfMemoryInUse) {
  constexpr std::size_t kGranule = 256 << 10;
  Cluster(process_per_gpu(2), {.multicast_granularity = kGranule, .multicast = true})
      .run([](Member& member) {
        const auto mapper = member.make_mapper();
        const auto small = member.gpu.allocate(kBytes, MemoryKind::shareable, {});
        const auto odd = member.gpu.allocate(kGranule + kBytes, MemoryKind::shareable, {});
        expect_window(member, mapper->map(member.team, small->data, kBytes, true), false);
        expect_window(member, mapper->map(member.team, odd->data, kBytes, true), true);
        expect_window(member, mapper->map(member.team, odd->data + kGranule, kBytes, true), false);
      });
}

}  // namespace symmem::test
