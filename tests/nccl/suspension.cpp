// `ncclCommSuspend`, `ncclCommResume` and `ncclCommMemStats`.
#include <cstdint>

#include "nccl/client.hpp"

namespace symmem::test {
namespace {

std::uint64_t statistic_of(ncclComm_t comm, ncclCommMemStat_t which) {
  std::uint64_t value = ~std::uint64_t{0};
  ok(ncclCommMemStats(comm, which, &value));
  return value;
}

RANK_TEST(Suspension, WaitsForQueuedCallsAndRefusesLaterOnes) {
  constexpr DataType kType = DataType::int32;
  constexpr std::size_t kCount = 5000;
  auto& client = rank.fixture<Client>();
  ncclComm_t comm = client.comm;
  Array array(rank, kType, kCount);
  const auto sum = [&] {
    return ncclAllReduce(array.at(), array.at(), kCount, ncclInt32, ncclSum, comm, client.stream);
  };
  const std::uint64_t total = statistic_of(comm, ncclStatGpuMemTotal);
  EXPECT_GT(statistic_of(comm, ncclStatGpuMemSuspend), 0);
  EXPECT_EQ(statistic_of(comm, ncclStatGpuMemSuspend) + statistic_of(comm, ncclStatGpuMemPersist),
            total);

  for (int cycle = 0; cycle < 2; ++cycle) {
    array.write(client.data.input(kType, rank.index()), kCount);
    ok(sum());
    ok(ncclCommSuspend(comm, NCCL_SUSPEND_MEM));
    EXPECT_EQ(statistic_of(comm, ncclStatGpuMemSuspended), 1);
    EXPECT_EQ(statistic_of(comm, ncclStatGpuMemTotal), total);
    gives(sum(), ncclInvalidUsage, "is suspended");
    gives(ncclCommSuspend(comm, NCCL_SUSPEND_MEM), ncclInvalidUsage, "is suspended");
    client.finish();
    array.expect(client.data.reduced(kType, ReduceOp::sum), kCount);
    array.check();

    ok(ncclGroupStart());
    ok(ncclCommResume(comm));
    ok(ncclGroupEnd());
    EXPECT_EQ(statistic_of(comm, ncclStatGpuMemSuspended), 0);
    expect_sums(rank, comm, ranks_of(rank));
  }
}

RANK_TEST(Suspension, NamesWhatIsWrongAndMayEndACommunicator) {
  ncclComm_t comm = connect(rank);
  ok(ncclCommSuspend(comm, 0));
  gives(ncclCommResume(comm), ncclInvalidUsage, "not suspended");
  gives(ncclCommSuspend(comm, 6), ncclInvalidArgument, "unknown flags 6");
  gives(ncclCommMemStats(comm, ncclStatGpuMemTotal, nullptr), ncclInvalidArgument, "null");
  ok(ncclCommSuspend(comm, NCCL_SUSPEND_MEM));
  ok(rank.index() % 2 == 0 ? ncclCommDestroy(comm) : ncclCommAbort(comm));
}

}  // namespace
}  // namespace symmem::test
