// What an AMD GPU says of itself, and what it refuses.

#include <symmem/tuning.hpp>

#include "backend/gpu/driver/links.hpp"
#include "driver/cluster.hpp"

namespace symmem::test::amd_device {
namespace {

using substitute::Hardware;
using substitute::Wiring;

TEST(AmdGpu, DescribesItself) {
  const Cluster cluster(threads_on_gpus({0, 1}));
  const DeviceProperties& properties = cluster.gpu(1).properties();
  EXPECT_EQ(properties.vendor, "AMD");
  EXPECT_EQ(properties.architecture, "gfx942");
  EXPECT_EQ(properties.uuid, "GPU-0123456789abcde1");
  EXPECT_EQ(properties.pci_address, "0000:3c:00.0");
  EXPECT_EQ(properties.processors, 304);
}

TEST(AmdGpu, IsRefusedWhereTheKernelsAssumptionsFail) {
  const auto expect_refusal = [](const Hardware& hardware, std::string_view reason) {
    const auto error = error_of([&] { Cluster(process_per_gpu(1), hardware).gpu().select(); });
    EXPECT_TRUE(is_error(error, ErrorCode::unsupported, {reason}));
  };
  expect_refusal({.wave_lanes = 32}, "32 lanes");
  expect_refusal({.clock_kilohertz = 25'000}, "25000 kHz");
  expect_refusal({.rocm = "6.2"}, "ROCm 6.2");
}

// At the program's priority, it could share a queue with a kernel that waits for this very rank.
TEST(AmdGpu, RunsTheSelfTestAtTheHighestPriority) {
  Cluster(process_per_gpu(1)).run([](Member& member) {
    EXPECT_TRUE(is_error(error_of([&] { return member.make_group(PeerAccess::on, true); }),
                         ErrorCode::unsupported, {"failed its self-test"}));
    EXPECT_EQ(substitute::last_launch().priority, -1);
  });
}

TEST(AmdGpu, NamesItsArchitectureIfAKernelLacksIt) {
  const Cluster cluster(process_per_gpu(1));
  substitute::sabotage([](std::string_view call, int) {
    return call == "hipGetFuncBySymbol" ? hipErrorInvalidDeviceFunction : hipSuccess;
  });
  EXPECT_TRUE(is_error(error_of([&] { cluster.gpu().prepare(); }), ErrorCode::unsupported,
                       {"compiled for gfx942"}));
}

TEST(AmdGpu, LaunchesOnItsOwnDeviceAndLeavesTheCurrentOne) {
  const Cluster cluster(threads_on_gpus({0, 1}));
  cluster.gpu(1).select();
  gpu::Gpu& gpu = cluster.gpu(0);
  int symbol = 0;
  const gpu::Kernel kernel = gpu.load_user_kernel(&symbol);
  EXPECT_LT(kernel.architecture, 90) << "which would turn dependent launch on";
  gpu.launch(kernel, {3, 128, 256}, &kernel, {});
  EXPECT_EQ(substitute::last_launch(), (substitute::Launch{&symbol, 3, 128, 256}));
  int current = -1;
  gpu.driver().hipGetDevice(&current);
  EXPECT_EQ(current, 1);
}

TEST(AmdGroup, HasNeitherMulticastNorASuspend) {
  Cluster(process_per_gpu(2), {.multicast = true}).run([](Member& member) {
    Group group = member.make_group();
    const Buffer buffer = group.allocate(kBytes);
    EXPECT_EQ(buffer.handle().multicast, nullptr);
    const Span<float> data = buffer.local<float>();
    EXPECT_TRUE(is_error(error_of([&] { group.suspend(); }), ErrorCode::unsupported, {"HIP"}));
    member.meet();
    if (member.rank != 0) return;  // A refused collective fails the group.
    EXPECT_TRUE(is_error(
        error_of([&] { group.all_reduce(data, data, {.algorithm = Algorithm::multicast}); }),
        ErrorCode::unsupported, {"multicast"}));
  });
}

TEST(AmdGroup, TakesXgmiOnlyWhereHipShowsIt) {
  using enum symmem::Topology;
  const auto expect = [](const Topology& places, const Hardware& hardware,
                         symmem::Topology topology, std::string_view reason) {
    Cluster(places, hardware).run([&](Member& member) {
      const gpu::TopologyChoice choice = gpu::open_links(member.gpu, member.team, {}).choice;
      EXPECT_EQ(to_string(choice.topology), to_string(topology));
      EXPECT_NE(choice.reason.find(reason), std::string::npos) << choice.reason;
    });
  };
  expect(process_per_gpu(4), {}, nvlink, "xGMI joins");
  expect(process_per_gpu(4), {.wiring = Wiring::bridges}, pcie, "ranks 0 and 2");
  expect(isolated_gpus(2), {}, pcie, "no xGMI");
  expect(process_per_gpu(2), {.peer_access = false}, host_memory, "no peer access");
  expect(processes_on_one_gpu(2), {}, shared_gpu, "share a GPU");
}

}  // namespace
}  // namespace symmem::test::amd_device
