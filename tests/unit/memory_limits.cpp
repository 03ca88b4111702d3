// Against trees that stand in for /proc and /sys.
#include "os/memory_limits.hpp"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <string>

#include <symmem/arithmetic.hpp>
#include "base/concat.hpp"
#include "os/machine.hpp"

namespace symmem::test {
namespace {

constexpr std::size_t kFreeMiB = 900;
constexpr std::size_t kNoLimit = 9'223'372'036'854'771'712;  // As v1 says it.

class MemoryLimits : public testing::Test {
 protected:
  void SetUp() override {
    write("/proc/meminfo", concat("MemFree: 1 kB\nMemAvailable:  ", kFreeMiB * kKiB, " kB\n"));
  }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }

  /// Behind more mounts than one read returns.
  void mount(const std::string& lines) const {
    std::string others;
    for (int id = 0; id < 300; ++id)
      others += concat(id, " 1 0:5 / /dev/", id, " rw - tmpfs x rw\n");
    write("/proc/self/mountinfo", others + lines);
  }

  /// Amounts are in MiB. A limit of 0 is none.
  void make_v2(const std::string& folder, std::size_t limit, std::size_t used,
               std::size_t cache = 0) const {
    write(folder + "/memory.max", limit == 0 ? "max\n" : concat(limit * kMiB, "\n"));
    write(folder + "/memory.current", concat(used * kMiB, "\n"));
    write(folder + "/memory.stat", concat("shmem 5\ninactive_file ", cache * kMiB / 2,
                                          "\nactive_file ", cache * kMiB / 2, "\n"));
  }

  /// `inherited` is the least limit of this cgroup and those above it.
  void make_v1(const std::string& folder, std::size_t limit, std::size_t inherited,
               std::size_t used, std::size_t cache = 0) const {
    const auto bytes = [](std::size_t amount) { return amount == 0 ? kNoLimit : amount * kMiB; };
    write(folder + "/memory.limit_in_bytes", concat(bytes(limit), "\n"));
    write(folder + "/memory.usage_in_bytes", concat(used * kMiB, "\n"));
    write(folder + "/memory.stat",
          concat("inactive_file 1\nactive_file 1\nhierarchical_memory_limit ", bytes(inherited),
                 "\ntotal_inactive_file ", cache * kMiB / 2, "\ntotal_active_file ",
                 cache * kMiB / 2, "\n"));
  }

  void expect(std::size_t available, std::size_t limit, const std::string& folder) const {
    const os::MemoryLimits limits(root_);
    struct stat status = {};
    ASSERT_EQ(::stat((root_ + folder).c_str(), &status), 0);
    EXPECT_EQ(limits.available(), available * kMiB);
    EXPECT_EQ(limits.tightest().bytes, limit * kMiB);
    EXPECT_EQ(limits.tightest().cgroup, status.st_ino);
  }

  void expect_only_the_machine() const {
    const os::MemoryLimits limits(root_);
    EXPECT_EQ(limits.available(), kFreeMiB * kMiB);
    EXPECT_EQ(limits.tightest().cgroup, 0U);
  }

 private:
  std::string root_ = concat(testing::TempDir(), "symmem-cgroups-", os::random_token()[0]);
};

constexpr const char* kV2 = "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";
constexpr const char* kHybrid =
    "31 1 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
    "32 1 0:28 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
    "33 1 0:29 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n";

TEST_F(MemoryLimits, AreTheMachinesWithoutACgroup) {
  expect_only_the_machine();
  mount(kV2);
  write("/proc/self/cgroup", "0::/free\n");
  make_v2("/sys/fs/cgroup/free", 0, 700);
  expect_only_the_machine();
}

TEST_F(MemoryLimits, OfAContainerLeaveOutItsFileCache) {
  mount(kV2);
  write("/proc/self/cgroup", "0::/\n");
  make_v2("/sys/fs/cgroup", 500, 400, 100);
  expect(200, 500, "/sys/fs/cgroup");
  make_v2("/sys/fs/cgroup", 500, 501);
  expect(0, 500, "/sys/fs/cgroup");
}

TEST_F(MemoryLimits, OfEveryV2AncestorCount) {
  mount(kV2);
  write("/proc/self/cgroup", "0::/job:7/step/task\n");
  make_v2("/sys/fs/cgroup/job:7", 600, 550);
  make_v2("/sys/fs/cgroup/job:7/step", 300, 100);
  make_v2("/sys/fs/cgroup/job:7/step/task", 0, 10);
  expect(50, 300, "/sys/fs/cgroup/job:7/step");
}

TEST_F(MemoryLimits, OfEveryV1AncestorCount) {
  mount(kHybrid);
  write("/proc/self/cgroup", "5:cpu:/other\n4:memory:/job/task\n0::/other\n");
  make_v1("/sys/fs/cgroup/memory", 0, 0, 5000);
  make_v1("/sys/fs/cgroup/memory/job", 400, 400, 380, 40);
  make_v1("/sys/fs/cgroup/memory/job/task", 0, 400, 10);
  expect(60, 400, "/sys/fs/cgroup/memory/job");
}

TEST_F(MemoryLimits, OfAV1AncestorThatLeavesItsChildrenOutDoNot) {
  mount(kHybrid);
  write("/proc/self/cgroup", "4:memory:/job/task\n");
  make_v1("/sys/fs/cgroup/memory/job", 400, 400, 380);
  write("/sys/fs/cgroup/memory/job/memory.use_hierarchy", "0\n");
  make_v1("/sys/fs/cgroup/memory/job/task", 0, 0, 10);
  expect_only_the_machine();
}

TEST_F(MemoryLimits, AreFoundWhereOnlyASubtreeIsMounted) {
  mount(
      "33 1 0:29 /pod/bo /elsewhere rw - cgroup cgroup rw,memory\n"
      "34 1 0:29 /pod/box /my\\040cgroups ro - cgroup cgroup rw,blkio,memory\n");
  write("/proc/self/cgroup", "4:blkio,memory:/pod/box\n");
  make_v1("/elsewhere", 1, 1, 0);
  make_v1("/my cgroups", 0, 300, 100);
  expect(200, 300, "/my cgroups");
}

TEST_F(MemoryLimits, OfACgroupThatThisProcessIsNotInDoNotCount) {
  mount(kV2);
  write("/proc/self/cgroup", "0::/../sibling\n");
  make_v2("/sys/fs/cgroup", 100, 100);
  expect_only_the_machine();
}

}  // namespace
}  // namespace symmem::test
