#include "harness/suite.hpp"

#include <cstdio>
#include <limits>
#include <stdexcept>

#include "harness/flags.hpp"
#include "harness/rank_processes.hpp"

namespace symmem::test {
namespace {

constexpr int kSkipped = 77;  // What ctest is told to expect.

const Flag kDevice("device", "cpu|cuda", "the back end");
const Flag kRanks("ranks", 2, 1, kMaxHostRanks, "the size of the group");
const Flag kAs("as", "processes|threads", "what a rank is");
const Flag kSeed("seed", 1, 0, std::numeric_limits<std::int64_t>::max(), "of all random choices");
const Flag kTimeout("timeout", 30, 1, 86400, "the seconds that a rank waits for another");
const Flag kMaxFailures("max-failures", 10, 1, 10000, "failed tests before the rest are skipped");

RankProcesses* suite_ranks = nullptr;

/// Stops the ranks while GoogleTest can still report how they ended.
class StopRanks : public testing::Environment {
  void TearDown() override { suite_ranks->stop(); }
};

int run_suite() {
  RankProcesses ranks({.ranks = static_cast<int>(*kRanks),
                       .as = *kAs == 0 ? As::processes : As::threads,
                       .device = *kDevice == 0 ? DeviceKind::cpu : DeviceKind::cuda,
                       .timeout = std::chrono::seconds(*kTimeout)});
  suite_ranks = &ranks;
  if (const auto reason = ranks.start()) {
    std::printf("Skipped: %s\n", reason->c_str());
    return kSkipped;
  }
  testing::AddGlobalTestEnvironment(new StopRanks);
  return RUN_ALL_TESTS();
}

}  // namespace

std::uint64_t suite_seed() { return static_cast<std::uint64_t>(*kSeed); }

void run_on_suite_ranks(const Body& body, std::int64_t rounds) {
  if (testing::UnitTest::GetInstance()->failed_test_count() >= *kMaxFailures) {
    GTEST_SKIP() << "--max-failures has been reached";
  }
  for (int round = 0; round < rounds; ++round) {
    suite_ranks->run(body, round);
    if (testing::Test::HasFailure() || testing::Test::IsSkipped()) return;
  }
}

}  // namespace symmem::test

int main(int count, char** arguments) {
  using symmem::test::Flag;
  const std::string usage = "Options, beside GoogleTest's:\n" + Flag::usage();
  if (count == 2 && std::string_view(arguments[1]) == "--help") {
    std::fputs(usage.c_str(), stdout);
    return 0;
  }
  testing::InitGoogleTest(&count, arguments);
  try {
    Flag::parse({arguments + 1, arguments + count});
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "%s\n%s", error.what(), usage.c_str());
    return 2;
  }
  return GTEST_FLAG_GET(list_tests) ? RUN_ALL_TESTS() : symmem::test::run_suite();
}
