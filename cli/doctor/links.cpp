#include "doctor/links.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <type_traits>

#include "console.hpp"
#include "run/process.hpp"

namespace symmem::cli {
namespace {

/// A pair that takes this many deadlines is stuck where the library has none, as in the driver.
constexpr int kDeadlinesForAPair = 4;

/// Where a child puts each pair as it measures it.
struct Slot {
  LinkPair pair;
  std::atomic<bool> done = false;
};

static_assert(std::is_trivially_copyable_v<LinkPair>);

std::shared_ptr<Slot[]> share_slots(std::span<const LinkPair> pairs) {
  const std::size_t bytes = pairs.size() * sizeof(Slot);
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  check(memory == MAP_FAILED ? -1 : 0, "mmap");
  auto* slots = static_cast<Slot*>(memory);
  for (std::size_t index = 0; index < pairs.size(); ++index) new (slots + index) Slot{pairs[index]};
  return {slots, [bytes](Slot* first) { ::munmap(first, bytes); }};
}

/// Ranks take the devices in turn.
std::vector<LinkPair> pairs_among(int ranks, DeviceKind kind, int devices) {
  std::vector<LinkPair> pairs;
  for (int low = 0; low < ranks; ++low) {
    for (int high = low + 1; high < ranks; ++high) {
      const LinkEnd first{low, kind, low % devices};
      const LinkEnd second{high, kind, high % devices};
      pairs.push_back({Link{first, second}, Link{second, first}});
    }
  }
  return pairs;
}

/// A failure may leave a GPU's context broken. And ranks that share a GPU need a hardware queue
/// each, which streams are sure of only in a new context.
bool may_share_a_process(const LinkPair& earlier, const LinkPair& next) {
  const Link& link = next[0];
  const bool shared_gpu = link.from.kind != DeviceKind::cpu && link.from.ordinal == link.to.ordinal;
  return !shared_gpu && std::ranges::all_of(earlier, &Link::is_sound);
}

/// Starting the driver takes seconds, so one child measures as many as it can. Returns the number
/// that are settled, of which the last may have ended the child.
std::size_t measure_in_child(std::span<Slot> slots, const LinkRequest& request, int ranks) {
  const pid_t child = fork_child([&] {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    // A kernel that waits holds up every stream of its hardware queue.
    ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*replace=*/0);
    for (std::size_t index = 0; index < slots.size(); ++index) {
      if (index > 0 && !may_share_a_process(slots[index - 1].pair, slots[index].pair)) break;
      measure_pair(slots[index].pair, request, ranks);
      slots[index].done = true;
    }
    return 0;
  });
  const auto done = [&] {
    return static_cast<std::size_t>(
        std::ranges::count_if(slots, [](const Slot& slot) { return slot.done.load(); }));
  };
  const Timeout patience = kDeadlinesForAPair * request.timeout;
  const std::optional<int> code = wait_while(child, patience, done);
  if (!code) {
    ::kill(child, SIGKILL);
    wait_while(child, request.timeout, done);  // The driver may not let it go.
  }
  if (done() == slots.size() || (code == 0 && done() > 0)) return done();

  const std::string end =
      code ? describe_exit(*code) : fmt::format("hung for {:g} s", patience.count());
  for (Link& link : slots[done()].pair) link.failure = {"the process that measured it " + end};
  return done() + 1;
}

void survey(DeviceKind kind, int devices, const LinkRequest& request, std::vector<LinkPair>& all) {
  const int ranks = request.ranks.value_or(std::max(devices, 2));
  const std::vector<LinkPair> pairs = pairs_among(ranks, kind, devices);
  const std::shared_ptr<Slot[]> memory = share_slots(pairs);
  const std::span slots(memory.get(), pairs.size());
  for (std::size_t settled = 0; settled < slots.size();)
    settled += measure_in_child(slots.subspan(settled), request, ranks);
  for (const Slot& slot : slots) all.push_back(slot.pair);
}

}  // namespace

std::string LinkEnd::device() const {
  return kind == DeviceKind::cpu ? "cpu" : fmt::format("cuda:{}", ordinal);
}

std::vector<LinkPair> survey_links(const LinkRequest& request) {
  std::vector<LinkPair> pairs;
  survey(DeviceKind::cpu, 1, request, pairs);
  const int gpus = count_in_child([] { return Device::count(DeviceKind::cuda); }).value_or(0);
  if (gpus > 0) survey(DeviceKind::cuda, gpus, request, pairs);
  return pairs;
}

}  // namespace symmem::cli
