// Whole groups on the two transports for PCIe.

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include <symmem/symmem.hpp>

#include "driver/cluster.hpp"

namespace symmem::test::pcie_groups {
namespace {

constexpr std::array kTransports{PeerAccess::pcie, PeerAccess::off};
constexpr int kCount = 1000;

/// Collective. Each rank puts numbers into the next one's buffer, and gets them back from there.
void put_and_get(Member& member, Group& group, int first) {
  const int next = (member.rank + 1) % member.size;
  const int previous = (member.rank + member.size - 1) % member.size;
  const auto numbers_of = [&](int rank) {
    std::vector<int> numbers(kCount);
    std::iota(numbers.begin(), numbers.end(), first + rank * kCount);
    return numbers;
  };
  const Buffer buffer = group.allocate(3 * kCount * sizeof(int));
  const Span<int> sent = buffer.local<int>().subspan(0, kCount);
  const Span<int> received = buffer.local<int>().subspan(kCount, kCount);
  const Span<int> returned = buffer.local<int>().subspan(2 * kCount, kCount);
  std::ranges::copy(numbers_of(member.rank), sent.data());

  Stream stream = group.device().create_stream();
  group.put(sent, received, next, {.stream = stream});
  group.get(received, returned, next, {.stream = stream});
  stream.synchronize();
  member.meet();
  EXPECT_EQ(std::vector(received.data(), received.data() + kCount), numbers_of(previous));
  EXPECT_EQ(std::vector(returned.data(), returned.data() + kCount), numbers_of(member.rank));
  member.meet();
}

TEST(PcieGroups, PutAndGetAroundASuspend) {
  for (const PeerAccess access : kTransports) {
    Cluster(isolated_gpus(3)).run([&](Member& member) {
      Group group = member.make_group(access);
      const bool in_host_memory = access == PeerAccess::off;
      EXPECT_EQ(topology_of(group),
                in_host_memory ? symmem::Topology::host_memory : symmem::Topology::pcie);
      EXPECT_EQ(group.memory_usage().suspendable == 0, in_host_memory || substitute::kHip);
      put_and_get(member, group, 1);
      if (substitute::kHip && !in_host_memory) return;  // It refuses a suspend.
      group.suspend();
      EXPECT_TRUE(is_error(error_of([&] { return group.allocate(64); }),
                           ErrorCode::invalid_argument, {"suspended"}));
      group.resume();
      put_and_get(member, group, 5000);
    });
  }
}

// Only the victim's own thread has calls fail. Releases do not, since a failed one can only leak.
thread_local bool is_victim = false;

/// Hundreds of kernels repeat these, so only the first of each are made to fail.
bool only_loads_kernels(std::string_view call) {
  return call.starts_with("cuFunc") || call.starts_with("cuCtx") || call.starts_with("cuThread") ||
         call.ends_with("GetFuncBySymbol") || call.starts_with("hipFunc") || call == "hipGetDevice";
}

/// Fails the nth call of rank 1's set-up. Returns whether it made that many.
bool fail_nth_call(PeerAccess access, int nth) {
  Cluster cluster(isolated_gpus(2));
  std::string failed;
  substitute::sabotage(
      [&, seen = 0, made = std::map<std::string_view, int>()](std::string_view call, int) mutable {
        if (!is_victim || call == "cuMemRelease") return CUDA_SUCCESS;
        if ((only_loads_kernels(call) && ++made[call] > 2) || ++seen != nth) return CUDA_SUCCESS;
        failed = call;
        return CUDA_ERROR_UNKNOWN;
      });
  std::array<std::optional<Error>, 2> errors;
  cluster.run([&](Member& member) {
    std::optional<Group> group;
    is_victim = member.rank == 1;
    errors[member.rank] = error_of([&] { group = member.make_group(access); });
    is_victim = false;
    member.meet();
    if (!errors[0] && !errors[1]) put_and_get(member, *group, nth);
  });

  SCOPED_TRACE(testing::Message() << to_string(access) << ", call " << nth << ", " << failed);
  EXPECT_EQ(errors[0].has_value(), errors[1].has_value());
  if (errors[1]) {
    EXPECT_TRUE(is_error(errors[1], ErrorCode::system, {substitute::failure_of(failed)}));
    EXPECT_TRUE(is_error(errors[0], ErrorCode::aborted, {substitute::failure_of(failed)}));
  }
  EXPECT_EQ(cluster.resources(), substitute::ObjectCounts());
  return !failed.empty();
}

TEST(PcieGroups, SetUpSurvivesAFailureOfEachCall) {
  for (const PeerAccess access : kTransports) {
    int nth = 1;
    while (fail_nth_call(access, nth) && !HasFailure()) ++nth;
    EXPECT_GT(nth, 40);
  }
}

}  // namespace
}  // namespace symmem::test::pcie_groups
