// Links that the driver offers, and that do not work.

#include <algorithm>

#include <symmem/tuning.hpp>

#include "backend/gpu/driver/links.hpp"
#include "backend/gpu/driver/probe.hpp"
#include "driver/cluster.hpp"

namespace symmem::test::link_proof {
namespace {

using substitute::Hardware;
using substitute::kHost;

bool between_gpus(int /*from*/, int to, std::size_t /*offset*/) { return to != kHost; }

/// The group forms on host memory, which works, and one line says why.
void expect_fallback(const Topology& places, const Hardware& hardware, const std::string& reason) {
  Cluster cluster(places, hardware);
  testing::internal::CaptureStderr();
  cluster.run([&](Member& member) {
    Group group = member.make_group();
    EXPECT_EQ(topology_of(group), symmem::Topology::host_memory);
    EXPECT_NE(topology_reason(group).find(reason), std::string::npos) << topology_reason(group);
    const Buffer buffer = group.allocate(sizeof(int));
    *buffer.peer<int>((member.rank + 1) % member.size).data() = 7;
    member.meet();
    EXPECT_EQ(*buffer.local<int>().data(), 7);
    member.meet();
    member.gpu.synchronize();
  });
  const std::string logged = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(logged, '\n'), 1) << logged;
  EXPECT_NE(logged.find("falling back to host memory, since " + reason), std::string::npos)
      << logged;
}

std::optional<Error> error_of_opening(Member& member, const Settings& settings = {}) {
  return error_of([&] { return gpu::open_links(member.gpu, member.team, settings); });
}

TEST(LinkProof, LinksThatDropEveryStore) {
  for (const bool virtual_memory : {true, false}) {
    for (const Topology& places : {process_per_gpu(2), isolated_gpus(2), threads_on_gpus({0, 1})}) {
      expect_fallback(places, {.virtual_memory = virtual_memory, .drops_stores = between_gpus},
                      "the stores of rank 1 do not reach rank 0 (GPU 0000:3b:00.0): 0 of 256 "
                      "packets and 0 of 4096 bytes");
    }
  }
}

TEST(LinkProof, OneLinkThatDropsInOneDirection) {
  const auto up = [](int from, int to, std::size_t) { return from == 1 && to == 2; };
  const auto down = [](int from, int to, std::size_t) { return from == 2 && to == 1; };
  expect_fallback(isolated_gpus(3), {.drops_stores = up},
                  "the stores of rank 1 do not reach rank 2");
  expect_fallback(isolated_gpus(3), {.drops_stores = down},
                  "the stores of rank 2 do not reach rank 1");
}

TEST(LinkProof, OneLostStoreIsEnough) {
  const auto first = [](int, int to, std::size_t offset) { return to == 1 && offset == 0; };
  const auto last = [](int, int to, std::size_t offset) {
    return to == 1 && offset == sizeof(gpu::Probe) - sizeof(gpu::ProbeVector);
  };
  const std::string pair = "the stores of rank 0 do not reach rank 1 (GPU 0000:3c:00.0): ";
  expect_fallback(isolated_gpus(2), {.drops_stores = first}, pair + "255 of 256 packets and 4096");
  expect_fallback(isolated_gpus(2), {.drops_stores = last}, pair + "256 of 256 packets and 4080");
}

TEST(LinkProof, MemoryThatAnUnseenGpuCannotMap) {
  for (const bool virtual_memory : {true, false}) {
    expect_fallback(isolated_gpus(2), {.virtual_memory = virtual_memory, .peer_access = false},
                    "mapping failed on rank 0 (GPU 0000:3b:00.0): cannot map the memory of rank 1");
  }
}

TEST(LinkProof, WithoutHostMemoryEitherThereIsNoGroup) {
  const auto drops = [](int from, int, std::size_t) { return from == 1; };
  Cluster(isolated_gpus(2), {.drops_stores = drops}).run([](Member& member) {
    EXPECT_TRUE(
        is_error(error_of_opening(member), ErrorCode::system,
                 {"needs host memory, since the stores of rank 1", "but there the stores"}));
  });

  Cluster cluster(isolated_gpus(2), {.peer_access = false});
  cluster.run([](Member& member) {
    member.gpu.prepare();
    member.meet();
    substitute::sabotage([](std::string_view call, int) {
      return call == "cuMemHostRegister" ? CUDA_ERROR_NOT_PERMITTED : CUDA_SUCCESS;
    });
    EXPECT_TRUE(
        is_error(error_of_opening(member), ErrorCode::unsupported,
                 {"cannot map the memory of rank 1", substitute::spelling("cuMemHostRegister")}));
  });
}

TEST(LinkProof, AForcedTransportIsProvedWithinOneGpu) {
  const auto drops = [](int, int, std::size_t) { return true; };
  Cluster(processes_on_one_gpu(2), {.drops_stores = drops}).run([](Member& member) {
    Settings settings;
    EXPECT_FALSE(error_of_opening(member, settings));
    for (const PeerAccess access : {PeerAccess::pcie, PeerAccess::off}) {
      settings.peer_access = access;
      EXPECT_TRUE(is_error(error_of_opening(member, settings), ErrorCode::system,
                           {"SYMMEM_PEER_ACCESS", "do not reach"}));
    }
  });
}

TEST(LinkProof, MachinesHaveNothingToFallBackOn) {
  SKIP_UNDER_HIP("AMD GPUs have no fabric");
  Cluster(isolated_gpus(2, 2), {.fabric_permitted = true, .drops_stores = between_gpus})
      .run([](Member& member) {
        EXPECT_TRUE(is_error(error_of_opening(member), ErrorCode::unsupported,
                             {"spans machines", "the stores of rank 1 do not reach rank 0"}));
      });
}

TEST(LinkProof, ALackOfMemoryIsNoReasonToFallBack) {
  for (const std::string_view failing : {"cuMemCreate", "cuMemSetAccess"}) {
    Cluster cluster(isolated_gpus(2), {.rocm = "7.1"});
    substitute::sabotage([=](std::string_view call, int process) {
      return call == failing && process == 1 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
    });
    cluster.run([&](Member& member) {
      EXPECT_TRUE(is_error(error_of_opening(member),
                           member.rank == 1 ? ErrorCode::out_of_memory : ErrorCode::aborted,
                           {substitute::spelling(failing)}));
    });
  }
}

/// Calls `interrupt` before one phase of another team.
class InterruptedTeam final : public bootstrap::Team {
 public:
  InterruptedTeam(Team& team, std::string_view phase, std::function<void()> interrupt)
      : team_(team), phase_(phase), interrupt_(std::move(interrupt)) {}

  [[nodiscard]] int rank() const noexcept override { return team_.rank(); }
  [[nodiscard]] int size() const noexcept override { return team_.size(); }
  [[nodiscard]] bool spans_machines() const noexcept override { return false; }

  std::vector<bootstrap::Payload> gather(std::string_view phase,
                                         const std::function<bootstrap::Payload()>& step) override {
    if (phase == phase_) interrupt_();
    return team_.gather(phase, step);
  }

 private:
  Team& team_;
  std::string_view phase_;
  std::function<void()> interrupt_;
};

TEST(LinkProof, NorIsALostRank) {
  for (const std::string_view phase : {"map GPU memory", "send probes", "check probes"}) {
    Cluster(isolated_gpus(2)).run([&](Member& member) {
      InterruptedTeam team(member.team, phase, [] { fail(ErrorCode::peer_lost, "it died"); });
      EXPECT_TRUE(is_error(error_of([&] { return gpu::open_links(member.gpu, team, {}); }),
                           ErrorCode::peer_lost, {"it died"}));
    });
  }
}

TEST(LinkProof, AKernelThatDoesNotEndMeetsTheDeadline) {
  Cluster(isolated_gpus(2)).run([](Member& member) {
    std::shared_ptr<void> stuck;
    InterruptedTeam team(member.team, "send probes", [&] {
      if (member.rank == 1) stuck = substitute::spin(member.gpu.private_stream().native());
    });
    Settings settings;
    if (member.rank == 1) settings.timeout = std::chrono::milliseconds(50);
    EXPECT_TRUE(is_error(error_of([&] { return gpu::open_links(member.gpu, team, settings); }),
                         member.rank == 1 ? ErrorCode::timeout : ErrorCode::aborted,
                         {"probes the links of rank 1", "did not end in 50 ms"}));
  });
}

}  // namespace
}  // namespace symmem::test::link_proof
