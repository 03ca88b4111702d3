// What a group takes to join its GPUs.

#include "backend/gpu/driver/links.hpp"
#include "driver/cluster.hpp"

namespace symmem::test::topologies {
namespace {

using substitute::Hardware;
using substitute::Wiring;
using enum symmem::Topology;

void expect_topology(const Topology& places, const Hardware& hardware, symmem::Topology expected,
                     std::string_view reason, PeerAccess access = PeerAccess::on) {
  Settings settings;
  settings.peer_access = access;
  Cluster(places, hardware).run([&](Member& member) {
    const gpu::Links links = gpu::open_links(member.gpu, member.team, settings);
    EXPECT_EQ(to_string(links.choice.topology), to_string(expected)) << reason;
    EXPECT_NE(links.choice.reason.find(reason), std::string::npos) << links.choice.reason;
    EXPECT_FALSE(links.fell_back) << links.choice.reason;
    member.expect_shared(links.mapper->allocate(member.team, kBytes, true), kBytes);
  });
}

/// With all GPUs visible, with one a rank, and in one process.
void expect_in_every_view(const Hardware& hardware, symmem::Topology expected,
                          std::string_view reason) {
  for (const Topology& places :
       {process_per_gpu(4), isolated_gpus(4), threads_on_gpus({0, 1, 2, 3})})
    expect_topology(places, hardware, expected, reason);
}

TEST(Topologies, Switches) {
  expect_in_every_view({.wiring = Wiring::switches}, nvswitch, "NVSwitches");
  expect_in_every_view({.wiring = Wiring::hidden_switches}, nvswitch, "NVSwitches");
  expect_in_every_view({.multicast = true, .nvml = false}, nvswitch, "NVSwitches");
}

TEST(Topologies, DirectLinks) {
  expect_in_every_view({.wiring = Wiring::mesh}, nvlink, "directly");
  expect_topology(isolated_gpus(2), {.wiring = Wiring::bridges}, nvlink, "directly");
}

TEST(Topologies, PcieWhereNothingShowsNvlink) {
  expect_in_every_view({.wiring = Wiring::none}, pcie, "ranks 0 and 1");
  expect_in_every_view({.multicast = true, .wiring = Wiring::down}, pcie, "ranks 0 and 1");
  expect_in_every_view({.nvml = false}, pcie, "no NVLink");
}

TEST(Topologies, HostMemoryWithoutPeerAccess) {
  expect_topology(process_per_gpu(4), {.peer_access = false}, host_memory, "no peer access");
  // Only rank 2 can see that it has none.
  expect_topology({{{{0}}, {{1}}, {{1, 2}}}, {{0, 0}, {1, 0}, {2, 1}}}, {.peer_access = false},
                  host_memory, "ranks 1 and 2");
}

TEST(Topologies, TheWeakestPairDecides) {
  expect_in_every_view({.wiring = Wiring::bridges}, pcie, "ranks 0 and 2");
  expect_topology(isolated_gpus(5), {.wiring = Wiring::mesh}, pcie, "ranks 0 and 4");
  expect_topology(threads_on_gpus({0, 1, 1}), {}, shared_gpu, "ranks 1 and 2");
  expect_topology(threads_on_gpus({0, 0, 1}), {.wiring = Wiring::none}, pcie, "ranks 0 and 2");
  expect_topology(processes_on_one_gpu(2), {.wiring = Wiring::none}, shared_gpu, "share a GPU");
}

TEST(Topologies, TheSettingOnlyWeakens) {
  expect_topology(isolated_gpus(2), {}, pcie, "SYMMEM_PEER_ACCESS is pcie", PeerAccess::pcie);
  expect_topology(isolated_gpus(2), {}, host_memory, "SYMMEM_PEER_ACCESS is off", PeerAccess::off);
  expect_topology(process_per_gpu(2), {.peer_access = false}, host_memory, "no peer access",
                  PeerAccess::pcie);
}

TEST(Topologies, TheLinkBetweenTwoVisibleGpus) {
  const auto link = [](const Hardware& hardware, int other) {
    const Cluster cluster(threads_on_gpus({0, 1, 2}), hardware);
    return backend::link_between(cluster.gpu(0), cluster.gpu(other));
  };
  EXPECT_EQ(link({}, 0), shared_gpu);
  EXPECT_EQ(link({}, 2), nvswitch);
  EXPECT_EQ(link({.wiring = Wiring::bridges}, 1), nvlink);
  EXPECT_EQ(link({.wiring = Wiring::bridges}, 2), pcie);
  EXPECT_EQ(link({.peer_access = false}, 1), host_memory);
}

}  // namespace
}  // namespace symmem::test::topologies
