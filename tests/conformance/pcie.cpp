// What is particular to GPUs that only PCIe joins. The whole suite also runs on those transports.
#include <cstdint>
#include <string>

#include "conformance/conformance.hpp"
#include "workload/words.hpp"

namespace symmem::test {
namespace {

Group group_with_peer_access(Rank& rank, const char* access) {
  return rank.make_group({}, {{"SYMMEM_PEER_ACCESS", access}});
}

RANK_TEST(CudaPcie, EveryKernelRunsOnBothTransports) {
  if (!rank.on_gpu()) GTEST_SKIP() << kNeedsGpu;
  for (const auto& [access, topology] :
       {std::pair{"off", Topology::host_memory}, {"pcie", Topology::pcie}}) {
    Bench bench = make_bench(rank, group_with_peer_access(rank, access));
    EXPECT_EQ(topology_of(bench.group()), topology);
    for (const Placement placement : {Placement::symmetric, Placement::ordinary})
      EXPECT_TRUE(bench.run(every_kernel(bench.group(), 20 * kKiB, placement))) << access;
  }
}

// A forced transport is proved even within one GPU. A proof that failed would leave host memory
// with another reason, or no group.
RANK_TEST(CudaPcie, BothTransportsPassTheirProof) {
  if (!rank.on_gpu() || rank.size() == 1) GTEST_SKIP() << "it needs --device=cuda, and a peer";
  if (const Group group = group_with_peer_access(rank, "on"); is_over_pcie(topology_of(group)))
    GTEST_SKIP() << topology_reason(group);
  for (const std::string access : {"off", "pcie"}) {
    EXPECT_EQ(topology_reason(group_with_peer_access(rank, access.c_str())),
              "SYMMEM_PEER_ACCESS is " + access);
  }
  EXPECT_EQ(link_between(rank.device(), rank.device()), Topology::shared_gpu);
  EXPECT_TRUE(is_error(error_of([&] { return link_between(rank.device(), Device::cpu()); }),
                       ErrorCode::invalid_argument, {"two GPUs"}));
}

RANK_TEST(CudaPcie, WithoutPeerAccessOnlyAllocatedBuffersShowPeers) {
  if (!rank.on_gpu() || rank.size() == 1) GTEST_SKIP() << "it needs --device=cuda, and a peer";
  Group group = group_with_peer_access(rank, "off");
  const int peer = (rank.index() + 1) % rank.size();
  const Memory memory = rank.device().allocate(kKiB, MemoryKind::shareable);
  const Buffer own = group.rendezvous(memory.data(), kKiB);
  const Buffer shared = group.allocate(kKiB);
  const StreamView stream = rank.stream();

  const auto is_refused = [](auto call) {
    return is_error(error_of(call), ErrorCode::unsupported, {"no peer access", "allocate"});
  };
  EXPECT_TRUE(is_refused([&] { return own.peer(peer); }));
  EXPECT_TRUE(
      is_refused([&] { group.put(shared.local(), own.local(), peer, {.stream = stream}); }));
  EXPECT_TRUE(
      is_refused([&] { group.get(own.local(), shared.local(), peer, {.stream = stream}); }));

  fill(rank, own.local<std::uint32_t>(), 7 + peer);
  group.put(own.local(), shared.local(), peer, {.stream = stream});
  group.barrier({.stream = stream});
  group.synchronize(stream);
  EXPECT_TRUE(all_equal(rank, shared.local<std::uint32_t>(), 7 + rank.index()));
  EXPECT_TRUE(all_equal(rank, shared.peer<std::uint32_t>(peer), 7 + peer));
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
