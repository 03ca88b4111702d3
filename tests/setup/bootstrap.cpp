// How processes find each other, and who is kept out.
#include <unistd.h>

#include <array>
#include <optional>
#include <thread>
#include <vector>

#include "bootstrap/launcher.hpp"
#include "bootstrap/message.hpp"
#include "os/socket.hpp"
#include "setup/support.hpp"
#include "unit/environment.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;
using bootstrap::encode;
using bootstrap::Frame;
using bootstrap::Message;

constexpr uid_t kNobody = 65534;

Group join(Timeout timeout = kPatient) {
  return Group::from_environment(Device::cpu(), {.timeout = timeout});
}

std::string job_address() { return bootstrap::Launch::detect().address(); }

os::Socket call(const std::string& address) {
  std::optional<os::Socket> socket;
  EXPECT_TRUE(eventually([&] { return (socket = os::Socket::connect(address)).has_value(); }));
  return std::move(socket).value();
}

/// Rank 0's answer to `bytes`; empty if it hangs up.
std::string answer_to(std::span<const std::byte> bytes, const std::string& address) {
  const os::Socket socket = call(address);
  (void)socket.send(bytes);
  std::optional<os::Packet> reply;
  EXPECT_TRUE(eventually([&] { return (reply = socket.receive(Message::kMaxBytes)).has_value(); }));
  EXPECT_TRUE(reply.value().descriptors.empty());
  return reply->bytes.empty() ? "" : std::string(bootstrap::decode(reply->bytes).text());
}

TEST(Bootstrap, AProcessAloneIsAGroupOfOne) {
  run_processes(1, [](Rank&) {
    const Environment environment{};
    Group group = join();
    EXPECT_EQ(group.size(), 1);
    expect_working(group);
  });
}

TEST(Bootstrap, TwoJobsAtOnceEachMakeSeveralGroups) {
  const std::array jobs{new_job(), new_job()};
  run_processes(6, [&](Rank& rank) {
    const int job = rank.index() % 2;
    launch_as(jobs[job], rank.index() / 2, 3);
    for (const char* name : {"world", "world-1", "world-2"}) {
      Group group = join();
      EXPECT_EQ(group.name(), name);
      EXPECT_EQ(group.rank(), rank.index() / 2);
      std::array value{rank.index()};
      group.all_reduce(std::span(value), std::span(value));
      EXPECT_EQ(value[0], job == 0 ? 0 + 2 + 4 : 1 + 3 + 5);
    }
  });
}

TEST(Bootstrap, RanksFindEachOtherByTheTextOfTheirJob) {
  const std::array jobs{new_job() + std::string(500, '/'), new_job()};
  run_processes(6, [&](Rank& rank) {
    const int job = rank.index() % 2;
    for (int again = 0; again < 2; ++again) {
      Group group = Group::from_job(Device::cpu(), rank.index() / 2, 3, jobs[job], {kPatient});
      std::array value{rank.index()};
      group.all_reduce(std::span(value), std::span(value));
      EXPECT_EQ(value[0], job == 0 ? 0 + 2 + 4 : 1 + 3 + 5);
    }
  });
}

TEST(Bootstrap, AJobEndsAtOnceIfItIsCancelledOrItsRanksDisagree) {
  const std::array jobs{new_job(), new_job(), new_job()};
  run_processes(2, [&](Rank& rank) {
    const auto attempt = [&](int size, std::string_view job, const std::function<bool()>& stop) {
      return error_of([&] {
        return Group::from_job(Device::cpu(), rank.index(), size, job, {kPatient}, stop);
      });
    };
    int polls = 0;
    EXPECT_TRUE(is_error(attempt(2, jobs[rank.index()], [&] { return ++polls == 3; }),
                         ErrorCode::aborted, {"cancelled"}));
    EXPECT_TRUE(is_error(attempt(2 + rank.index(), jobs[2], {}), ErrorCode::mismatch, {"3 ranks"}));
    EXPECT_TRUE(is_error(attempt(2, "", {}), ErrorCode::invalid_argument, {"empty"}));
  });
}

TEST(Bootstrap, AJobKilledWhileItFormsCanStartAgain) {
  const std::string job = new_job();
  run_processes(1, [&](Rank& rank) {
    launch_as(job, 0, 2);
    std::thread([] { join(); }).detach();
    call(job_address());
    die(rank);
  });
  run_processes(2, [&](Rank& rank) {
    launch_as(job, rank.index(), 2);
    Group group = join();
    expect_working(group);
  });
}

TEST(Bootstrap, StraysAreRefusedAndHarmNobody) {
  const std::string job = new_job();
  run_processes(2, [&](Rank& rank) {
    launch_as(job, rank.index(), 2);
    Environment::set({"SYMMEM_LOG", "off"});
    std::vector<os::Socket> silent;
    if (rank.index() == 1) {
      const std::string address = job_address();
      const auto expect_refusal = [&](std::span<const std::byte> bytes, std::string_view phrase) {
        const std::string answer = answer_to(bytes, address);
        EXPECT_NE(answer.find(phrase), std::string::npos) << answer;
      };
      const Frame hello = encode(Message{.rank = 1, .size = 2});
      Frame newer = hello;
      newer.space[4] = std::byte{200};
      expect_refusal(newer.bytes(), "protocol version 200");
      expect_refusal(hello.bytes().first(10), "cut short");
      expect_refusal(std::vector(5000, std::byte{'x'}), "not symmem's");
      expect_refusal(encode({.kind = Message::Kind::result, .rank = 1, .size = 2}).bytes(),
                     "hello");
      expect_refusal(encode(Message{.rank = 1, .size = 3}).bytes(),
                     "has 3 ranks, but rank 0's has 2");
      expect_refusal(encode(Message{.rank = 0, .size = 2}).bytes(), "already rank 0");
      call(address);
      for (int i = 0; i < 100; ++i) silent.push_back(call(address));
    }
    Group group = join();
    expect_working(group);
  });
}

TEST(Bootstrap, AnotherUserIsRefused) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  const std::string job = new_job();
  run_processes(2, [&](Rank& rank) {
    launch_as(job, rank.index(), 2);
    if (rank.index() == 1) {
      const std::string address = job_address();
      ASSERT_EQ(::seteuid(kNobody), 0);
      answer_to(encode(Message{.rank = 1, .size = 2}).bytes(), address);  // It gets no descriptor.
      ASSERT_EQ(::seteuid(0), 0);
    }
    Group group = join();
    expect_working(group);
  });
}

TEST(Bootstrap, AnotherUsersSocketIsNotTrusted) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  run_processes(1, [](Rank&) {
    launch_as(new_job(), 1, 2);
    const std::string address = job_address();
    ASSERT_EQ(::seteuid(kNobody), 0);
    const os::Socket listener = os::Socket::listen(address);
    ASSERT_EQ(::seteuid(0), 0);
    EXPECT_TRUE(is_error(error_of([] { return join(); }), ErrorCode::system, {"uid 65534"}));
  });
}

TEST(Bootstrap, ASecondRankZeroIsTold) {
  run_processes(1, [](Rank&) {
    launch_as(new_job(), 0, 2);
    const os::Socket listener = os::Socket::listen(job_address());
    EXPECT_TRUE(is_error(error_of([] { return join(); }), ErrorCode::system, {"MASTER_PORT"}));
  });
}

TEST(Bootstrap, AMissingRankIsNamed) {
  for (const int missing : {0, 2}) {
    const std::string job = new_job();
    run_processes(3, [&](Rank& rank) {
      launch_as(job, rank.index(), 3);
      rank.meet();
      if (rank.index() == missing) return;
      EXPECT_TRUE(blames(error_of([] { return join(1s); }), ErrorCode::timeout, missing,
                         {"group \"world\"", concat("waited 1 s for rank ", missing)}));
    });
  }
}

TEST(Bootstrap, ARankThatDiesWhileOthersAreAwaitedIsNamed) {
  const std::string job = new_job();
  run_processes(2, [&](Rank& rank) {
    launch_as(job, rank.index(), 3);
    if (rank.index() == 1) {
      std::thread([] { join(); }).detach();
      EXPECT_TRUE(eventually([] { return ResourceCounts::count().threads == 1; }));
      die(rank);
    }
    EXPECT_TRUE(blames(error_of([] { return join(); }), ErrorCode::peer_lost, 1));
  });
}

TEST(Bootstrap, AMalformedSettingOnOneRankFailsAll) {
  const std::string job = new_job();
  run_processes(3, [&](Rank& rank) {
    launch_as(job, rank.index(), 3);
    if (rank.index() == 1) Environment::set({"SYMMEM_ONE_SHOT_LIMIT", "lots"});
    EXPECT_TRUE(is_error(error_of([] { return join(); }),
                         rank.index() == 1 ? ErrorCode::invalid_argument : ErrorCode::aborted,
                         {"SYMMEM_ONE_SHOT_LIMIT", "lots"}));
    Environment::set({"SYMMEM_ONE_SHOT_LIMIT", ""});
    Group group = join();
    expect_working(group);
  });
}

TEST(Bootstrap, AJobTooLargeOrTooWideIsRefusedAtOnce) {
  run_processes(1, [](Rank&) {
    launch_as(new_job(), 5, kMaxHostRanks + 1);
    EXPECT_TRUE(
        is_error(error_of([] { return join(); }), ErrorCode::invalid_argument, {"128", "129"}));
    launch_as(new_job(), 5, 8);
    Environment::set({"LOCAL_WORLD_SIZE", "4"});
    EXPECT_TRUE(
        is_error(error_of([] { return join(); }), ErrorCode::unsupported, {"from_network"}));
  });
}

}  // namespace
}  // namespace symmem::test
