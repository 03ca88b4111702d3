#include "driver/cluster.hpp"

#include <dirent.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <numeric>
#include <thread>

#include "backend/gpu/driver/mapper.hpp"
#include "bootstrap/join.hpp"
#include "os/machine.hpp"
#include "runtime/group.hpp"

namespace symmem::test {
namespace {

int open_descriptors() {
  DIR* directory = ::opendir("/proc/self/fd");
  if (directory == nullptr) return -1;
  int count = 0;
  while (::readdir(directory) != nullptr) ++count;
  ::closedir(directory);
  return count;
}

struct Contribution {
  std::string phase;
  bootstrap::Payload payload;
  std::optional<Error> error;
};

/// Where the ranks of a `ThreadTeam` meet.
class Table {
 public:
  explicit Table(std::size_t ranks) : contributions_(ranks) {}

  std::shared_ptr<const std::vector<Contribution>> exchange(int rank, Contribution mine) {
    std::unique_lock lock(mutex_);
    contributions_[rank] = std::move(mine);
    const auto round = round_;
    if (++arrived_ == contributions_.size()) {
      *round = std::exchange(contributions_, std::vector<Contribution>(contributions_.size()));
      round_ = std::make_shared<std::vector<Contribution>>();
      arrived_ = 0;
      complete_.notify_all();
    }
    if (!complete_.wait_for(lock, std::chrono::seconds(20), [&] { return !round->empty(); })) {
      throw std::runtime_error("a rank did not come to a phase");
    }
    return round;
  }

 private:
  std::mutex mutex_;
  std::condition_variable complete_;
  std::vector<Contribution> contributions_;
  std::size_t arrived_ = 0;
  std::shared_ptr<std::vector<Contribution>> round_ = std::make_shared<std::vector<Contribution>>();
};

/// The library's teams know where their ranks really are. This one takes that from the test's
/// `Topology`.
class ThreadTeam final : public bootstrap::Team {
 public:
  ThreadTeam(Table& table, int rank, const Topology& topology)
      : table_(table), rank_(rank), topology_(topology) {}

  [[nodiscard]] int rank() const noexcept override { return rank_; }
  [[nodiscard]] int size() const noexcept override { return std::ssize(topology_.ranks); }
  [[nodiscard]] bool spans_machines() const noexcept override {
    return std::ranges::any_of(topology_.processes, [](auto& plan) { return plan.machine != 0; });
  }

  std::vector<bootstrap::Payload> gather(std::string_view phase,
                                         const std::function<bootstrap::Payload()>& step) override {
    Contribution mine{std::string(phase), {}, {}};
    mine.error = error_of([&] { mine.payload = step(); });
    EXPECT_FALSE(spans_machines() && mine.payload.descriptor) << phase;
    const auto all = table_.exchange(rank_, std::move(mine));

    if (const auto& own = (*all)[rank_].error) throw Error(own->code(), own->what());
    std::vector<bootstrap::Payload> payloads;
    for (const Contribution& theirs : *all) {
      EXPECT_EQ(theirs.phase, phase);
      if (theirs.error) throw Error(ErrorCode::aborted, theirs.error->what());
      payloads.push_back(theirs.payload);
    }
    return payloads;
  }

 private:
  Table& table_;
  int rank_;
  const Topology& topology_;
};

/// The public ways to make a group take the process's own driver.
struct Publisher : runtime::Group {
  using Group::publish;
};

std::vector<int> first_gpus(int count) {
  std::vector<int> gpus(count);
  std::iota(gpus.begin(), gpus.end(), 0);
  return gpus;
}

/// `describe(rank)` gives the rank's process and its ordinal there.
template <class Describe>
Topology process_per_rank(int ranks, const Describe& describe) {
  Topology topology;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::pair<substitute::ProcessPlan, int> place = describe(rank);
    topology.processes.push_back(place.first);
    topology.ranks.push_back({rank, place.second});
  }
  return topology;
}

}  // namespace

using substitute::ProcessPlan;

Topology process_per_gpu(int ranks) {
  return process_per_rank(
      ranks, [&](int rank) { return std::pair(ProcessPlan{first_gpus(ranks)}, rank); });
}

Topology processes_on_one_gpu(int ranks) {
  return process_per_rank(ranks, [](int) { return std::pair(ProcessPlan{{0}}, 0); });
}

Topology isolated_gpus(int ranks, int machines) {
  return process_per_rank(
      ranks, [&](int rank) { return std::pair(ProcessPlan{{rank}, rank % machines}, 0); });
}

Topology threads_on_gpus(const std::vector<int>& ordinals) {
  Topology topology{{{first_gpus(std::ranges::max(ordinals) + 1)}}, {}};
  for (const int ordinal : ordinals) topology.ranks.push_back({0, ordinal});
  return topology;
}

std::unique_ptr<backend::Mapper> Member::make_mapper(const Settings& settings) const {
  return gpu::make_mapper(gpu, gpu::agree_on_sharing_mode(gpu, team, settings), settings);
}

Group Member::make_group(PeerAccess access, std::optional<bool> self_test) const {
  auto config = runtime::GroupConfig::resolve(gpu, {.timeout = std::chrono::seconds(20)}, "whole");
  config.settings.peer_access = access;
  config.settings.self_test = self_test;
  const os::Token token = team.gather_values("choose an address", os::random_token).front();
  return Publisher::publish(runtime::Group::form(
      config, rank, size, {bootstrap::Reach::machine, bootstrap::address_from(token)}));
}

void Member::expect_shared(const backend::Window& window, std::size_t bytes) const {
  const auto mark = [](int owner) { return static_cast<std::byte>(owner + 1); };
  meet();
  std::fill_n(window.peers[rank], bytes, mark(rank));
  meet();
  for (int peer = 0; peer < size; ++peer) {
    EXPECT_TRUE(is_all(window.peers[peer], bytes, mark(peer))) << rank << " reads " << peer;
    if (window.stride == 0) continue;
    EXPECT_TRUE(is_all(window.base + peer * window.stride, bytes, mark(peer))) << peer;
  }
  meet();
}

void Member::share_in_every_way(const Settings& settings, bool flat) const {
  const auto mapper = make_mapper(settings);
  const backend::Window window = mapper->allocate(team, kBytes, true);
  EXPECT_EQ(window.stride != 0, flat);
  for (const std::byte* copy : window.peers) EXPECT_TRUE(is_all(copy, kBytes, std::byte{0}));
  expect_shared(window, kBytes);

  for (const MemoryKind kind : {MemoryKind::shareable, MemoryKind::device}) {
    if (kind == MemoryKind::device && team.spans_machines()) continue;
    const auto memory = gpu.allocate(2 * kBytes, kind, {});
    const backend::Window range = mapper->map(team, memory->data + 48, kBytes, true);
    EXPECT_EQ(range.peers[rank], memory->data + 48);
    expect_shared(range, kBytes);
  }
}

Cluster::Cluster(Topology topology, const substitute::Hardware& hardware)
    : topology_(std::move(topology)), descriptors_before_(open_descriptors()) {
  substitute::reset(hardware, topology_.processes);
  for (std::size_t process = 0; process < topology_.processes.size(); ++process) {
    substitute::enter_process(static_cast<int>(process));
    processes_.push_back(std::make_unique<gpu::Process>(substitute::lookup));
  }
  substitute::enter_process(0);
}

Cluster::~Cluster() {
  if (!leaks_allowed_) {
    EXPECT_EQ(resources(), substitute::ObjectCounts());
  }
  processes_.clear();
  substitute::reset({}, {});
  EXPECT_EQ(open_descriptors(), descriptors_before_);
}

gpu::Gpu& Cluster::gpu(int rank) const {
  return processes_[topology_.ranks[rank].process]->gpu(topology_.ranks[rank].ordinal);
}

void Cluster::run(const std::function<void(Member&)>& body) {
  const int size = static_cast<int>(topology_.ranks.size());
  Table table(size);
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    threads.emplace_back([&, rank] {
      substitute::enter_process(topology_.ranks[rank].process);
      ThreadTeam team(table, rank, topology_);
      Member member{rank, size, gpu(rank), team};
      try {
        body(member);
      } catch (const std::exception& error) {
        ADD_FAILURE() << "rank " << rank << " threw: " << error.what();
      }
    });
  }
}

substitute::ObjectCounts Cluster::resources() const {
  for (const auto& process : processes_) process->reaper().flush(std::chrono::seconds(5));
  substitute::ObjectCounts counts = substitute::count_objects();
  // A context has its legacy stream, a stream for set-up, and a slab of pinned pages.
  const int contexts = static_cast<int>(topology_.ranks.size());
  if (counts["stream"] <= 2 * contexts) counts.erase("stream");
  if (counts["registration"] <= contexts) counts.erase("registration");
  return counts;
}

bool is_all(const std::byte* data, std::size_t bytes, std::byte value) {
  return std::all_of(data, data + bytes, [=](std::byte byte) { return byte == value; });
}

}  // namespace symmem::test
