// <symmem/tuning.hpp> and <symmem/environment.hpp>, where the command's own tests do not reach.
#include <gtest/gtest.h>

#include <cstdlib>
#include <vector>

#include <symmem/environment.hpp>
#include <symmem/symmem.hpp>
#include <symmem/tuning.hpp>

namespace symmem {
namespace {

TEST(TuningTable, SetAddsAnEntryAndThenReplacesIt) {
  const TuningKey first{Topology::host, 2, "A"};
  const TuningKey second{Topology::shared_gpu, 8, "B, 2"};
  TuningTable table;
  table.set(first, {1, 2, 3, 4}, "old");
  table.set(second, {0, kUnlimited, 1024, 3 << 20}, "two\nlines");
  table.set(first, {5, 6, 7, 8});
  EXPECT_EQ(table.keys(), (std::vector{first, second}));
  EXPECT_EQ(table.text(),
            "symmem-tuning 1\n\n"
            "[host, 2 ranks, A]\n"
            "one-shot = 5 B\none-shot-norm = 6 B\none-shot-packets = 7 B\nsliced-packets = 8 B\n\n"
            "[shared-gpu, 8 ranks, B, 2]\n# two\\x0alines\n"
            "one-shot = 0 B\none-shot-norm = unlimited\none-shot-packets = 1 KiB\n"
            "sliced-packets = 3 MiB\n");
}

TEST(TuningTable, RefusesAKeyThatWouldNotReadBack) {
  TuningTable table;
  for (const char* hardware : {"", "A # B", " A", "A]\n[host, 3, B"}) {
    EXPECT_THROW(table.set({Topology::host, 2, hardware}, {}), Error) << hardware;
  }
  EXPECT_THROW(table.set({Topology::host, 0, "A"}, {}), Error);
  EXPECT_EQ(table.text(), TuningTable().text());
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment.

TEST(Tuning, AGroupKeepsWhatItWasMadeWith) {
  ::setenv("SYMMEM_ONE_SHOT_LIMIT", "77", 1);
  const std::vector<Group> groups = Group::for_threads(std::vector(2, Device::cpu()));
  ::unsetenv("SYMMEM_ONE_SHOT_LIMIT");

  const Tuning tuning = tuning_of(groups[1]);
  EXPECT_EQ(tuning.key.topology, Topology::host);
  EXPECT_EQ(tuning.key.ranks, 2);
  EXPECT_EQ(tuning.thresholds.one_shot, 77U);
  EXPECT_EQ(tuning.source, "built in, with SYMMEM_ONE_SHOT_LIMIT");
  EXPECT_EQ(tuning_for(tuning.key).thresholds, built_in_thresholds(Topology::host, 2));
  EXPECT_THROW(built_in_thresholds(static_cast<Topology>(9), 2), Error);
}

TEST(Environment, GivesTheDefaultOptions) {
  ::setenv("SYMMEM_MAX_BLOCKS", "7", 1);
  EXPECT_EQ(default_group_options().max_blocks, 7);
  ::setenv("SYMMEM_MAX_BLOCKS", "many", 1);
  EXPECT_THROW(default_group_options(), Error);
  ::unsetenv("SYMMEM_MAX_BLOCKS");
}

// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace symmem
