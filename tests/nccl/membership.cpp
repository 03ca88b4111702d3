// Communicators that are revoked or grow, and ids that come from the environment.
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "nccl/client.hpp"

namespace symmem::test {
namespace {

/// The last rank is not in `comm`, and joins it.
ncclComm_t grow_by_last_rank(Rank& rank, ncclComm_t comm) {
  const int last = rank.size() - 1;
  ncclUniqueId id{};
  if (rank.index() == 0) ok(ncclCommGetUniqueId(comm, &id));
  id = rank.gather(id).front();
  const bool is_new = rank.index() == last;
  const bool has_id = is_new || rank.index() == 0;
  ncclComm_t grown = nullptr;
  ok(ncclCommGrow(comm, rank.size(), has_id ? &id : nullptr, is_new ? last : -1, &grown, nullptr));
  if (!is_new) {
    ncclComm_t again = nullptr;
    gives(ncclCommGrow(comm, rank.size(), &id, -1, &again, nullptr), ncclInvalidArgument,
          "has been used");
  }
  return grown;
}

/// All ranks revoke a communicator in which rank 0 waits for the others.
ncclComm_t revoked_in_mid_call(Rank& rank, ncclConfig_t* config = nullptr) {
  ncclComm_t comm = nullptr;
  const ncclResult_t started = config != nullptr ? ncclInProgress : ncclSuccess;
  gives(ncclCommInitRankConfig(&comm, rank.size(), shared_id(rank), rank.index(), config), started,
        "");
  ok(state_after(comm, ncclInProgress));
  const Array array(rank, DataType::int32, 64);
  const auto stream = streams::create();
  const auto sum = [&] {
    return ncclAllReduce(array.at(), array.at(), 64, ncclInt, ncclSum, comm, stream.get());
  };
  rank.meet();
  if (rank.index() == 0) {
    ok(sum());
    streams::delay(stream.get());
    ok(sum());
  } else {
    gives(state_after(comm, ncclSuccess), ncclRemoteError, "rank 0 aborted");
  }
  gives(ncclCommRevoke(comm, 1), ncclInvalidArgument, "flags 1");
  gives(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT), started, "");
  ok(config != nullptr ? state_after(comm, ncclInProgress) : state_of(comm));
  EXPECT_TRUE(streams::is_idle(stream.get()));

  gives(sum(), ncclInvalidArgument, "revoked");
  gives(ncclCommFinalize(comm), ncclInvalidArgument, "revoked");
  return comm;
}

}  // namespace

RANK_TEST(Revoking, EndsCallsAndLeavesACommunicatorToSplit) {
  ncclComm_t comm = revoked_in_mid_call(rank);
  ncclComm_t child = nullptr;
  ok(ncclCommSplit(comm, rank.index() % 2, 0, &child, nullptr));
  ok(ncclCommDestroy(comm));
  std::vector<int> members = ranks_of(rank);
  std::erase_if(members, [&](int index) { return index % 2 != rank.index() % 2; });
  expect_sums(rank, child, members);
  ok(ncclCommDestroy(child));
}

RANK_TEST(Revoking, WorksInTheBackground) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ok(ncclCommDestroy(revoked_in_mid_call(rank, &config)));
}

// PyTorch's `reconfigure` replaces a rank this way.
RANK_TEST(Growing, FollowsRevokingAndShrinking) {
  ncclComm_t comm = revoked_in_mid_call(rank);
  int last = rank.size() - 1;
  ncclComm_t shrunk = nullptr;
  if (rank.index() != last) {
    ok(ncclCommShrink(comm, &last, 1, &shrunk, nullptr, NCCL_SHRINK_DEFAULT));
  }
  ok(ncclCommAbort(comm));

  for (int times = 0; times < 2; ++times) {
    ncclComm_t grown = grow_by_last_rank(rank, shrunk);
    expect_sums(rank, grown, ranks_of(rank));
    ok(ncclCommDestroy(grown));
  }
  if (shrunk != nullptr) expect_sums(rank, shrunk, ranks_of(rank, last));
  ok(ncclCommDestroy(shrunk));
}

RANK_TEST(Growing, IsChecked) {
  ncclComm_t comm = rank.fixture<Client>().comm;
  const int size = rank.size();
  ncclComm_t child = nullptr;
  gives(ncclCommGrow(comm, size, nullptr, -1, &child, nullptr), ncclInvalidArgument, "cannot grow");
  gives(ncclCommGrow(comm, size + 1, nullptr, 0, &child, nullptr), ncclInvalidArgument, "pass -1");
  gives(ncclCommGrow(comm, 73, nullptr, -1, &child, nullptr), ncclInvalidArgument, "not 73");
  gives(ncclCommGrow(nullptr, 2, nullptr, 1, &child, nullptr), ncclInvalidArgument, "no id");
  EXPECT_EQ(child, nullptr);
}

// NOLINTBEGIN(concurrency-mt-unsafe): the other ranks are at a meeting.
RANK_TEST(Ids, ComeFromTheEnvironmentOnEachRank) {
  const auto id_with = [&](const std::string& address, ncclResult_t wanted = ncclSuccess) {
    ncclUniqueId id{};
    for (const int turn : ranks_of(rank)) {
      rank.meet();
      if (turn != rank.index()) continue;
      ::setenv("NCCL_COMM_ID", address.c_str(), 1);
      gives(ncclGetUniqueId(&id), wanted, wanted == ncclSuccess ? "" : "must be host:port");
      ::unsetenv("NCCL_COMM_ID");
    }
    rank.meet();
    return id;
  };
  for (const char* bad : {"localhost", "localhost:", ":80", "localhost:65536", "localhost:8x"}) {
    id_with(bad, ncclInvalidArgument);
  }

  // The port keeps this run apart from others on the machine.
  const int port = rank.gather(::getpid()).front() % 65'535;
  const ncclUniqueId id = id_with("localhost:" + std::to_string(port));
  const ncclUniqueId other = id_with("localhost:" + std::to_string(port + 1));
  EXPECT_NE(std::string(id.internal, sizeof id), std::string(other.internal, sizeof other));

  std::vector<ncclComm_t> comms(3);  // A program gets the same id for each of its communicators.
  for (ncclComm_t& comm : comms) ok(ncclCommInitRank(&comm, rank.size(), id, rank.index()));
  for (ncclComm_t comm : comms) {
    expect_sums(rank, comm, ranks_of(rank));
    ok(ncclCommDestroy(comm));
  }
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace symmem::test
