#include "conformance/conformance.hpp"

#include <algorithm>
#include <chrono>
#include <string>
#include <string_view>
#include <thread>

#include "harness/flags.hpp"
#include "runtime/group.hpp"
#include "workload/words.hpp"

namespace symmem::test {
namespace {

const Flag kEffort("effort", 100, 1, 100000, "the number of random cases, in percent");

Variables variables_for(Tuning tuning) {
  if (tuning == Tuning::standard) return {};
  return {{"SYMMEM_PACKET_LIMIT", "1536"},
          {"SYMMEM_ONE_SHOT_LIMIT", "512"},
          {"SYMMEM_JITTER", std::to_string(1 + suite_seed() % 1000)}};
}

template <Tuning Setting>
struct SharedBench {
  explicit SharedBench(Rank& rank)
      : bench(make_bench(rank, rank.make_group({}, variables_for(Setting)), 5 * kMostBytes)) {}

  Bench bench;
};

struct SecondStream {
  explicit SecondStream(Rank& rank) : stream(rank.create_stream()) {}

  Stream stream;
};

}  // namespace

Bench& bench_of(Rank& rank, Tuning tuning) {
  if (tuning == Tuning::jittery) return rank.fixture<SharedBench<Tuning::jittery>>().bench;
  return rank.fixture<SharedBench<Tuning::standard>>().bench;
}

Bench make_bench(Rank& rank, Group group, std::size_t capacity) {
  rank.meet();
  rank.fixture<Mailbox>();
  second_stream(rank);
  Bench bench(std::move(group), rank.stream(), capacity);
  rank.meet();
  return bench;
}

Stream& second_stream(Rank& rank) { return rank.fixture<SecondStream>().stream; }

std::size_t effort(std::size_t full) {
  return std::max<std::size_t>(1, full * static_cast<std::size_t>(*kEffort) / 100);
}

Random shared_random(std::uint64_t key) { return Random(suite_seed(), key); }

std::function<void()> slow_down(Rank& rank, int slow_rank) {
  if (rank.index() != slow_rank % rank.size()) return {};
  return [random = shared_random('z'), calls = 0]() mutable {
    if (++calls > 2 && random.one_in(2)) return;
    std::this_thread::sleep_for(std::chrono::microseconds(100 + random.below(200)));
  };
}

void fast_forward(Rank& rank, Group& group, std::uint64_t steps) {
  rank.meet();
  runtime::Group::of(group).engine().fast_forward(steps, rank.stream());
  group.synchronize(rank.stream());
  rank.meet();
}

bool same_on_all_ranks(Rank& rank, std::span<const std::byte> bytes) {
  const std::size_t digest =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  return std::ranges::count(rank.gather(digest), digest) == rank.size();
}

}  // namespace symmem::test
