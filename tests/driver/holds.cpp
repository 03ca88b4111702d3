// The host's side of a hold, behind a `wait_value` that times out.

#include <atomic>
#include <thread>

#include "driver/cluster.hpp"
#include "unit/environment.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;

/// A stream whose wait has given up, with a store queued behind it.
class Held {
 public:
  Held() {
    stream->wait_value({&word(), 1, 4}, Comparison::equal, 1ms);
    stream->write_value({&word(), 2, 4});
    for (int turn = 0; turn < 20; ++turn) {
      std::this_thread::sleep_for(3ms);
      gpu.create_event({});  // Work advances with the driver's calls.
    }
  }

  [[nodiscard]] std::uint32_t& word() const { return *static_cast<std::uint32_t*>(page.get()); }

  Cluster cluster{threads_on_gpus({0})};
  gpu::Gpu& gpu = cluster.gpu();
  std::shared_ptr<void> page = gpu.pinned_page();
  std::shared_ptr<backend::Stream> stream = gpu.create_stream();
};

template <class Call>
testing::AssertionResult times_out(const Call& call) {
  return is_error(error_of(call), ErrorCode::timeout, {"wait_value: waited 1 ms"});
}

TEST(Hold, LastsUntilTheStreamHasThrown) {
  const Held held;
  EXPECT_EQ(held.word(), 0U);
  EXPECT_TRUE(times_out([&] { held.stream->synchronize(); }));
  EXPECT_EQ(held.word(), 2U);
  held.stream->synchronize();
}

TEST(Hold, EndsOnceAQueryHasThrown) {
  const Held held;
  EXPECT_TRUE(times_out([&] { return held.stream->query(); }));
  held.stream->synchronize();
  EXPECT_EQ(held.word(), 2U);
}

TEST(Hold, GoesToAWaitForAnEventBehindIt) {
  const Held held;
  const auto event = held.gpu.create_event({});
  event->record(held.stream->view());
  EXPECT_TRUE(times_out([&] { event->synchronize(); }));
  EXPECT_EQ(held.word(), 2U);
}

TEST(Hold, OutlastsAWaitForAnotherStream) {
  const Held held;
  const auto other = held.gpu.create_stream();
  std::jthread slow([spinning = substitute::spin(other->view().native())]() mutable {
    std::this_thread::sleep_for(100ms);
    spinning.reset();
  });
  other->synchronize();
  EXPECT_EQ(held.word(), 0U);
  EXPECT_TRUE(times_out([&] { held.stream->synchronize(); }));
}

TEST(Hold, CanBeDoneWithout) {
  const Environment environment{{"SYMMEM_DRAIN", "At-Once"}};
  const Held held;
  EXPECT_EQ(held.word(), 2U);
  EXPECT_TRUE(times_out([&] { held.stream->synchronize(); }));
}

TEST(HoldDeathTest, EndsTheProcessIfNobodyAsks) {
  const Environment environment{{"SYMMEM_HOLD_TIMEOUT", "100ms"}};
  const auto look_away = [] {
    const Held held;
    std::this_thread::sleep_for(20s);
  };
  EXPECT_EXIT(look_away(), testing::ExitedWithCode(1),
              "timeout: wait_value: waited 1 ms.*ending the process.*in 100 ms");
}

}  // namespace
}  // namespace symmem::test
