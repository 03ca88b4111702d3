// The structs that configure calls, and those that describe a communicator.
#include <cstddef>
#include <cstring>

#include "nccl/client.hpp"

namespace symmem::test {

RANK_TEST(Configs, OfCollectivesChangeNoResult) {
  constexpr DataType kType = DataType::int32;
  constexpr std::size_t kCount = 100;
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  const std::size_t total = kCount * rank.size();
  Array input(rank, kType, total);
  input.write(data.input(kType, rank.index()), total);
  ncclCollConfig_t hints = NCCL_COLLCONFIG_INITIALIZER;
  hints.maxCTAs = 2;
  hints.algSelection = "ring";
  hints.forceAlgSelection = 0;

  const auto expect_same = [&](auto plain, auto configured, auto... op_and_root) {
    const Array wanted(rank, kType, total);
    const Array got(rank, kType, total);
    ok(plain(input.at(), wanted.at(), kCount, ncclInt, op_and_root..., comm, stream));
    ok(configured(input.at(), got.at(), kCount, ncclInt, op_and_root..., comm, stream, &hints));
    streams::synchronize(stream);
    EXPECT_EQ(got.download(), wanted.download());
  };
  expect_same(ncclAllReduce, ncclAllReduceConfig, ncclMax);
  expect_same(ncclReduce, ncclReduceConfig, ncclMin, 1);
  expect_same(ncclReduceScatter, ncclReduceScatterConfig, ncclSum);
  expect_same(ncclAllGather, ncclAllGatherConfig);
  expect_same(ncclAlltoAll, ncclAlltoAllConfig);
  expect_same(ncclBroadcast, ncclBroadcastConfig, 1);
  expect_same(ncclGather, ncclGatherConfig, 1);
  expect_same(ncclScatter, ncclScatterConfig, 1);
}

RANK_TEST(Configs, ThatDemandMoreAreRefusedWithTheirGroup) {
  auto& [comm, owner, stream, data] = rank.fixture<Client>();
  const Array array(rank, DataType::int32, 8);
  const auto sum = [&](const ncclCollConfig_t* config) {
    return ncclAllReduceConfig(array.at(), array.at(), 8, ncclInt, ncclSum, comm, stream, config);
  };
  ncclCollConfig_t config{};
  gives(sum(&config), ncclInvalidArgument, "NCCL_COLLCONFIG_INITIALIZER");
  config = NCCL_COLLCONFIG_INITIALIZER;
  config.launchCompletionEvent = reinterpret_cast<cudaEvent_t>(&config);
  gives(sum(&config), ncclInvalidUsage, "launchCompletionEvent");

  config.algSelection = "ring";
  ok(ncclGroupStart());
  ok(sum(nullptr));
  gives(sum(&config), ncclInvalidUsage, "ncclAllReduceConfig: symmem has none");
  gives(ncclGroupEnd(), ncclInvalidUsage, "cannot run 'ring'");
  streams::synchronize(stream);
  array.check();
}

RANK_TEST(Configs, MayLeaveTheOrderOfGraphsToTheProgram) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.graphUsageMode = 1;
  ncclComm_t parent = connect(rank, &config);
  ncclComm_t comm = nullptr;
  ok(ncclCommSplit(parent, 0, 0, &comm, nullptr));
  const auto stream = streams::create();

  // A replay that took its turn would keep `ncclCommFinalize` waiting.
  std::function<void()> replay;
  if (rank.index() == 1) {
    ncclWaitSignalDesc_t wait{.opCnt = 1, .peer = 0, .sigIdx = 0, .ctx = 0};
    replay =
        streams::capture(stream.get(), [&] { ok(ncclWaitSignal(1, &wait, comm, stream.get())); });
    replay();
    ok(ncclCommFinalize(comm));
  }
  rank.meet();
  if (rank.index() == 0) ok(ncclSignal(1, 0, 0, 0, comm, stream.get()));
  streams::synchronize(stream.get());
  rank.meet();
  for (ncclComm_t each : {comm, parent}) ok(ncclCommAbort(each));

  config.graphUsageMode = 3;
  gives(ncclCommInitRankConfig(&comm, 1, {}, 0, &config), ncclInvalidArgument, "graphUsageMode");
}

RANK_TEST(Configs, OfEncryptionAreChecked) {
  ncclEncryptionConfig_t config = NCCL_ENCRYPTION_CONFIG_INITIALIZER;
  ok(ncclSetEncryption(&config));
  config.mode = NCCL_ENCRYPTION_MODE_PSK;
  gives(ncclSetEncryption(&config), ncclInvalidArgument, "key is null");
  config.psk = "a key";
  ok(ncclSetEncryption(&config));
  config.mode = 2;
  gives(ncclSetEncryption(&config), ncclInvalidArgument, "unknown mode 2");
}

RANK_TEST(Properties, FillOnlyTheCallersLayout) {
  ncclComm_t comm = rank.fixture<Client>().comm;
  ncclCommProperties_t found;
  std::memset(&found, 1, sizeof found);
  gives(ncclCommQueryProperties(comm, &found), ncclInvalidArgument, "INITIALIZER");

  found.magic = NCCL_API_MAGIC;
  found.size = offsetof(ncclCommProperties_t, ginMinStride);
  ok(ncclCommQueryProperties(comm, &found));
  EXPECT_EQ(found.rank, rank.index());
  EXPECT_EQ(found.nRanks, rank.size());
  EXPECT_EQ(found.cudaDev, rank.device().ordinal());
  EXPECT_TRUE(found.hostRmaSupport);
  EXPECT_FALSE(found.deviceApiSupport || found.multimemSupport || found.ginType != 0);
  EXPECT_EQ(found.commHash, rank.gather(found.commHash).front());
  EXPECT_EQ(found.ginMinStride, 0x01010101);
}

RANK_TEST(Properties, OfTeamsDescribeOneMachine) {
  ncclComm_t comm = rank.fixture<Client>().comm;
  for (const ncclTeam_t team : {ncclTeamWorld(comm), ncclTeamLsa(comm)}) {
    EXPECT_EQ(team.nRanks, rank.size());
    EXPECT_EQ(team.rank, rank.index());
    EXPECT_EQ(ncclTeamRankToWorld(comm, team, 1), 1);
  }
  const ncclTeam_t rail = ncclTeamRail(comm);
  EXPECT_EQ(rail.nRanks, 1);
  EXPECT_EQ(ncclTeamRankToLsa(comm, rail, 0), rank.index());
  EXPECT_EQ(ncclTeamRail(nullptr).nRanks, 0);
  EXPECT_EQ(ncclTeamRankToWorld(nullptr, rail, 0), -1);
}

}  // namespace symmem::test
