// The islands of GPUs that NVLink fabrics join across machines.

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "bootstrap/message.hpp"
#include "driver/cluster.hpp"
#include "runtime/islands/discovery.hpp"
#include "runtime/islands/island_gather.hpp"

namespace symmem::test::fabrics {
namespace {

/// A network of threads, which keeps each message until it is received.
class Wires {
 public:
  std::atomic<int> batches = 0;

  Network network(int rank, int size) {
    return {.rank = rank,
            .size = size,
            .all_gather =
                [=, this](std::span<const std::byte> mine, std::span<std::byte> all) {
                  constexpr int kTag = -1;
                  for (int peer = 0; peer < size; ++peer) send({rank, peer, kTag}, mine);
                  for (int peer = 0; peer < size; ++peer) {
                    receive({peer, rank, kTag}, all.subspan(peer * mine.size(), mine.size()));
                  }
                },
            .exchange =
                [=, this](const MessageBatch& batch) {
                  ++batches;
                  for (const auto& [data, bytes, peer] : batch.sends) {
                    EXPECT_NE(peer, rank);
                    send({rank, peer, batch.tag}, {static_cast<std::byte*>(data), bytes});
                  }
                  for (const auto& [data, bytes, peer] : batch.receives) {
                    receive({peer, rank, batch.tag}, {static_cast<std::byte*>(data), bytes});
                  }
                }};
  }

 private:
  using Route = std::tuple<int, int, int>;  // From, to and tag.

  void send(Route route, std::span<const std::byte> data) {
    const std::scoped_lock lock(mutex_);
    queues_[route].emplace_back(data.begin(), data.end());
    arrived_.notify_all();
  }

  void receive(Route route, std::span<std::byte> data) {
    std::unique_lock lock(mutex_);
    auto& queue = queues_[route];
    if (!arrived_.wait_for(lock, std::chrono::seconds(20), [&] { return !queue.empty(); }) ||
        queue.front().size() != data.size()) {
      throw Error(ErrorCode::timeout, "no message of this size came");
    }
    std::ranges::copy(queue.front(), data.begin());
    queue.pop_front();
  }

  std::mutex mutex_;
  std::condition_variable arrived_;
  std::map<Route, std::deque<std::vector<std::byte>>> queues_;
};

/// Where a rank's GPU is. Cluster 0 stands for the UUID of zeros that lone machines report.
struct Site {
  int machine;
  int cluster;
  int clique;
};

using Ranks = std::vector<int>;

/// The ranks of an island map each other's memory, which the substitute allows only in a clique.
void expect_islands(const std::vector<Site>& sites, const std::vector<Ranks>& islands,
                    const substitute::Hardware& hardware = {.fabric_permitted = true},
                    const substitute::Saboteur& saboteur = {}, PeerAccess access = PeerAccess::on) {
  Topology topology;
  for (int rank = 0; const auto [machine, cluster, clique] : sites) {
    topology.processes.push_back({{rank}, machine, cluster, clique});
    topology.ranks.push_back({rank++, 0});
  }
  Wires wires;
  Cluster cluster(topology, hardware);
  substitute::sabotage(saboteur);
  cluster.run([&](Member& member) {
    os::Locality machine = os::Locality::here();
    machine.network_namespace += sites[member.rank].machine;
    auto config =
        runtime::GroupConfig::resolve(member.gpu, {.timeout = std::chrono::seconds(20)}, "racks");
    config.settings.peer_access = access;
    config.settings.self_test = false;
    const auto group = islands::connect(config, wires.network(member.rank, member.size), machine);
    const Ranks island = group->island();
    EXPECT_EQ(std::ranges::count(islands, island), 1) << testing::PrintToString(island);
    EXPECT_EQ(std::ranges::count(island, member.rank), 1);
  });
  // PyTorch's network, for one, opens only once its group has turned out to span machines.
  EXPECT_EQ(wires.batches, 0);
}

TEST(Fabrics, TwoRacksAreTwoIslands) {
  expect_islands({{0, 1, 7}, {0, 1, 7}, {1, 1, 7}, {2, 2, 7}, {3, 2, 7}, {3, 2, 7}},
                 {{0, 1, 2}, {3, 4, 5}});
}

TEST(Fabrics, TheCliquesOfOneRackAreApartInAnyOrderOfRanks) {
  expect_islands({{0, 1, 5}, {1, 1, 6}, {2, 1, 5}, {3, 1, 6}}, {{0, 2}, {1, 3}});
}

TEST(Fabrics, MachinesOutsideAnyClusterAreIslandsOfTheirOwn) {
  expect_islands({{0, 0, 0}, {0, 0, 0}, {1, 1, 0}, {2, 1, 0}, {3, 0, 0}}, {{0, 1}, {2, 3}, {4}});
}

TEST(Fabrics, OneThatJoinsAllRanksIsFoundWithoutNvml) {
  for (const bool nvml : {true, false}) {
    const substitute::Hardware hardware{.multicast = true, .fabric_permitted = true, .nvml = nvml};
    expect_islands({{0, 1, 0}, {1, 1, 0}, {2, 1, 0}}, {{0, 1, 2}}, hardware);
  }
}

TEST(Fabrics, MachinesAreTheIslandsWhereFabricsCannotBeFoundOrUsed) {
  const std::vector<Site> sites{{0, 1, 0}, {0, 1, 0}, {1, 1, 0}, {2, 2, 0},
                                {3, 2, 0}, {4, 0, 0}, {4, 0, 0}};
  const std::vector<Ranks> machines{{0, 1}, {2}, {3}, {4}, {5, 6}};
  expect_islands(sites, machines, {.fabric_permitted = true, .nvml = false});
  expect_islands(sites, machines, {.fabric_permitted = false});

  // The first import is the GPU's trial of its own memory, and the second is of a peer's.
  expect_islands(sites, machines, {.fabric_permitted = true},
                 [imports = 0](std::string_view call, int process) mutable {
                   const bool counts = call == "cuMemImportFromShareableHandle" && process == 4;
                   return counts && ++imports == 2 ? CUDA_ERROR_NOT_PERMITTED : CUDA_SUCCESS;
                 });
}

TEST(Fabrics, AreLeftAloneWhereATransportForPcieIsForced) {
  for (const PeerAccess access : {PeerAccess::pcie, PeerAccess::off}) {
    expect_islands({{0, 1, 0}, {0, 1, 0}, {1, 1, 0}, {2, 2, 0}}, {{0, 1}, {2}, {3}},
                   {.fabric_permitted = true}, {}, access);
  }
}

TEST(Fabrics, AMachineIsOneIslandWhateverItsLinksAndWarnsOfThoseThatFail) {
  const std::vector<Site> sites{{0, 0, 0}, {1, 0, 0}, {1, 0, 0}};
  testing::internal::CaptureStderr();
  expect_islands(sites, {{0}, {1, 2}}, {.peer_access = false});
  const std::string logged = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(logged, '\n'), 1) << logged;
  EXPECT_NE(logged.find("racks/island-1"), std::string::npos) << logged;
}

TEST(Fabrics, IslandsGatherAtTheirOwnPaceWhileTheyFormAndByMessagesAfterwards) {
  Wires wires;
  Cluster(isolated_gpus(5)).run([&](Member& member) {
    const plan::IslandMap map(member.rank, 5, 5, [](int a, int b) { return a % 2 == b % 2; });
    const Network network = wires.network(member.rank, member.size);
    islands::IslandGather gather(map, network, std::chrono::seconds(20));
    const auto expect_rounds = [&](int rounds) {
      constexpr std::size_t kPart = sizeof(bootstrap::Frame);
      for (int round = 0; round < rounds; ++round) {
        const auto mark = [&](int rank) { return static_cast<std::byte>(1 + 8 * round + rank); };
        std::vector<std::byte> all(map.size_of(map.home()) * kPart);
        gather.run(std::vector(kPart, mark(member.rank)), all);
        for (const int peer : map.members(map.home())) {
          EXPECT_TRUE(is_all(&all[map.place_of(peer) * kPart], kPart, mark(peer))) << peer;
        }
      }
    };
    expect_rounds(map.home() == 0 ? 1 : 4);
    gather.finish_forming();
    expect_rounds(map.home() == 0 ? 2 : 0);
  });
  EXPECT_EQ(wires.batches, 3 * 2);
}

}  // namespace
}  // namespace symmem::test::fabrics
