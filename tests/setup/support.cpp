#include "setup/support.hpp"

#include <dirent.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>
#include <vector>

#include "os/machine.hpp"
#include "unit/environment.hpp"

namespace symmem::test {
namespace {

std::vector<std::string> list(const char* path) {
  std::vector<std::string> names;
  DIR* directory = ::opendir(path);
  if (directory == nullptr) throw std::runtime_error(concat("cannot list ", path));
  while (const dirent* entry = ::readdir(directory)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  ::closedir(directory);
  return names;
}

std::size_t count_lines_with(const std::string& path, std::string_view text) {
  std::size_t count = 0;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.find(text) != std::string::npos) ++count;
  }
  return count;
}

std::string to_string(const ResourceCounts& counts) {
  return concat(counts.descriptors, " descriptors, ", counts.mappings, " mappings and ",
                counts.threads + counts.tickers, " threads");
}

}  // namespace

void run_both_ways(int ranks, const Body& body) {
  for (const As as : {As::processes, As::threads}) {
    SCOPED_TRACE(as == As::threads ? "as threads" : "as processes");
    run_ranks({.ranks = ranks, .as = as}, body);
  }
}

void expect_working(Group& group) {
  const Buffer buffer = group.allocate(2 * sizeof(int));
  const std::span<int> mine = buffer.local<int>().host();
  mine[0] = mine[1] = group.rank() + 1;
  group.all_reduce(mine.first(1), mine.first(1));
  EXPECT_EQ(mine[0], group.size() * (group.size() + 1) / 2);
  const int next = (group.rank() + 1) % group.size();
  EXPECT_EQ(buffer.peer<int>(next).host()[1], next + 1);
}

std::vector<int> members(Group& group, const Rank& rank) {
  const int mine = rank.index();
  std::vector<int> all(group.size());
  group.all_gather(std::span(&mine, 1), std::span(all));
  return all;
}

std::string new_job() { return concat("test-", os::random_token()[0]); }

void launch_as(const std::string& job, int rank, int size) {
  static const Environment clean{};
  Environment::set({"TORCHELASTIC_RUN_ID", job});
  Environment::set({"RANK", concat(rank)});
  Environment::set({"WORLD_SIZE", concat(size)});
}

void die(Rank& rank) {
  rank.expect_death();
  ::raise(SIGKILL);
  ::_exit(1);
}

ResourceCounts ResourceCounts::count() {
  ResourceCounts counts{.descriptors = list("/proc/self/fd").size(),
                        .mappings = count_lines_with("/proc/self/maps", "memfd:symmem")};
  for (const std::string& task : list("/proc/self/task")) {
    const std::string name = concat("/proc/self/task/", task, "/comm");
    counts.threads += count_lines_with(name, "symmem-watcher");
    counts.tickers += count_lines_with(name, "symmem-ticker");
  }
  return counts;
}

testing::AssertionResult ResourceCounts::restored() const {
  if (eventually([&] { return count() == *this; })) return testing::AssertionSuccess();
  return testing::AssertionFailure() << to_string(count()) << ", not " << to_string(*this);
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatient;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace symmem::test
