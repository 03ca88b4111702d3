// Finds the status pages of the user's processes, and sorts them into groups and jobs.
#include <symmem/jobs.hpp>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <map>
#include <utility>

#include "base/fail.hpp"
#include "os/processes.hpp"
#include "status/clock.hpp"
#include "status/page.hpp"
#include "status/reader.hpp"

namespace symmem {
namespace {

struct FoundRank {
  status::Identity identity;
  RankStatus status;
};

RankStatus read_rank(const status::PageView& page, const os::Process& process) {
  using std::chrono::nanoseconds;
  const status::Identity& identity = page.identity();
  const status::Activity activity = status::read_activity(page.body());
  require(std::ssize(activity.waited_ns) == identity.size,
          "its status page is damaged: it has two sizes for its group");
  RankStatus rank{.rank = identity.rank,
                  .process = process.id,
                  .stopped = process.stopped,
                  .device = identity.gpu < 0 ? "cpu" : concat("cuda:", identity.gpu),
                  .calls = activity.calls,
                  .last_call = activity.last ? activity.last->text : "",
                  .waiting_for = activity.awaited};
  for (const auto& [call, began_ns] : activity.running) {
    rank.current.push_back({call.text, nanoseconds(status::now_ns() - began_ns)});
  }
  for (const std::int64_t ns : activity.waited_ns) rank.waited_for.emplace_back(nanoseconds(ns));
  return rank;
}

/// Throws for a page that cannot be read, but keeps those that could.
void find_ranks(const os::Process& process, std::vector<FoundRank>& ranks) {
  process.for_each_memory_file(status::Page::kLabel, [&](const os::Descriptor& file) {
    const auto page = status::PageView::open(file, status::PageView::Access::read);
    // A forked child holds its parent's pages.
    if (!page || page->identity().process != process.own_id) return;
    ranks.push_back({page->identity(), read_rank(*page, process)});
  });
}

std::vector<GroupStatus> sort_into_groups(std::vector<FoundRank> ranks) {
  std::ranges::sort(ranks, {}, [](const FoundRank& rank) { return rank.identity.joined_ns; });
  std::vector<GroupStatus> groups;
  std::map<std::pair<os::Token, int>, std::size_t> indexes;  // With the size, in case of damage.
  for (auto& [who, status] : ranks) {
    const auto [entry, is_new] = indexes.try_emplace({who.group, who.size}, groups.size());
    if (is_new) {
      groups.push_back({concat(who.group[0], "-", who.size), who.name, who.description, who.size,
                        who.global_ranks});
    }
    GroupStatus& group = groups[entry->second];
    if (group.find(who.rank) == nullptr) group.ranks.push_back(std::move(status));
  }
  for (GroupStatus& group : groups) std::ranges::sort(group.ranks, {}, &RankStatus::rank);
  return groups;
}

std::vector<JobStatus> sort_into_jobs(std::vector<GroupStatus> groups) {
  std::map<int, int> links;  // They lead from each of a job's processes to one of them.
  const auto leader_of = [&](int process) {
    while (links.contains(process)) process = links[process];
    return process;
  };
  for (const GroupStatus& group : groups) {
    const int leader = leader_of(group.ranks.front().process);
    for (const RankStatus& rank : group.ranks) {
      if (const int other = leader_of(rank.process); other != leader) links[other] = leader;
    }
  }
  std::vector<JobStatus> jobs;
  std::map<int, std::size_t> indexes;
  for (GroupStatus& group : groups) {
    const auto [entry, is_new] =
        indexes.try_emplace(leader_of(group.ranks.front().process), jobs.size());
    if (is_new) jobs.emplace_back();
    jobs[entry->second].groups.push_back(std::move(group));
  }
  return jobs;
}

bool runs_under(const JobStatus& job, int process) {
  return std::ranges::any_of(job.groups, [&](const GroupStatus& group) {
    return std::ranges::any_of(group.ranks, [&](const RankStatus& rank) {
      return os::descends_from(rank.process, process);
    });
  });
}

}  // namespace

MachineStatus read_jobs(std::optional<int> process) {
  require(process.value_or(1) > 0, "read_jobs: ", process.value_or(0), " is not a process id");
  MachineStatus machine;
  std::vector<FoundRank> ranks;
  for (const os::Process& own : os::own_processes()) {
    try {
      find_ranks(own, ranks);
    } catch (const Error& error) {
      if (process && !os::descends_from(own.id, *process)) continue;
      machine.unreadable.push_back({own.id, error.what()});
    }
  }
  machine.jobs = sort_into_jobs(sort_into_groups(std::move(ranks)));
  if (process) {
    std::erase_if(machine.jobs, [&](const JobStatus& job) { return !runs_under(job, *process); });
  }
  return machine;
}

}  // namespace symmem
