// Streams and events, on either back end. A host stream runs its work in the calling thread.

#include <atomic>
#include <chrono>
#include <limits>
#include <thread>

#include "device/data.hpp"

namespace symmem::test {
namespace {

using namespace std::chrono_literals;

constexpr WaitValueOptions kPatient{.timeout = 5s};

/// A word that the CPU and the device both reach.
template <class T>
class SharedWord {
 public:
  SharedWord(Device device, T value)
      : memory_(device.allocate(sizeof(T), MemoryKind::pinned_host)) {
    set(value);
  }

  [[nodiscard]] T* address() const { return static_cast<T*>(memory_.data()); }
  [[nodiscard]] T get() const { return std::atomic_ref(*address()).load(); }
  void set(T value) const { std::atomic_ref(*address()).store(value); }

 private:
  Memory memory_;
};

/// Whether the wait ends in a timeout: at once on the host, at the next look on a GPU.
template <class T>
bool times_out(Stream& stream, const SharedWord<T>& word, T value, Comparison comparison) {
  const auto error = error_of([&] {
    stream.wait_value(word.address(), value, {.comparison = comparison, .timeout = 10ms});
    stream.synchronize();
  });
  if (error) {
    EXPECT_TRUE(
        is_error(error, ErrorCode::timeout,
                 {"wait_value: waited 10 ms", std::to_string(value), std::to_string(word.get())}));
  }
  return error.has_value();
}

template <class T>
void expect_comparisons(Rank& rank) {
  constexpr T kMost = std::numeric_limits<T>::max();
  Stream& stream = rank.stream();
  const SharedWord<T> word(rank.device(), 5);
  EXPECT_FALSE(times_out<T>(stream, word, 5, Comparison::equal));
  EXPECT_TRUE(times_out<T>(stream, word, 4, Comparison::equal));
  EXPECT_FALSE(times_out<T>(stream, word, 4, Comparison::at_least));
  EXPECT_TRUE(times_out<T>(stream, word, 6, Comparison::at_least));
  EXPECT_TRUE(times_out<T>(stream, word, kMost / 4 + 6, Comparison::at_least));  // High bits count.
  EXPECT_FALSE(times_out<T>(stream, word, kMost - 2, Comparison::at_least));     // It has wrapped.
  word.set(kMost - 2);
  EXPECT_TRUE(times_out<T>(stream, word, 5, Comparison::at_least));
  EXPECT_TRUE(stream.query());
}

}  // namespace

RANK_TEST(LocalStream, WritesValuesOfBothWidths) {
  const Memory memory = rank.device().allocate(32);
  store(rank, memory.data(), Words(8, 9));
  rank.stream().write_value(memory.span<std::uint32_t>().data() + 1, 0xFFFFFFFE);
  rank.stream().write_value(memory.span<std::uint64_t>().data() + 2, 0x1111111122222222);
  EXPECT_EQ(fetch(rank, memory.data(), 8),
            (Words{9, 0xFFFFFFFE, 9, 9, 0x22222222, 0x11111111, 9, 9}));
}

RANK_TEST(LocalStream, WaitsCompareAndTimeOutIn32Bits) { expect_comparisons<std::uint32_t>(rank); }
RANK_TEST(LocalStream, WaitsCompareAndTimeOutIn64Bits) { expect_comparisons<std::uint64_t>(rank); }

RANK_TEST(LocalStream, AWaitHoldsLaterWorkBack) {
  const SharedWord<std::uint32_t> gate(rank.device(), 0);
  const SharedWord<std::uint32_t> passed(rank.device(), 0);
  const std::jthread opener([&] {
    std::this_thread::sleep_for(30ms);
    EXPECT_EQ(passed.get(), 0U);
    gate.set(1);
  });
  rank.stream().wait_value(gate.address(), 1, kPatient);
  rank.stream().write_value(passed.address(), 1);
  rank.stream().synchronize();
  EXPECT_EQ(passed.get(), 1U);
}

RANK_TEST(LocalStream, CallbacksRunInOrderAndAreDestroyed) {
  const SharedWord<std::uint32_t> word(rank.device(), 0);
  Words seen;
  auto token = std::make_shared<int>();
  for (std::uint32_t step = 1; step <= 3; ++step) {
    rank.stream().write_value(word.address(), step);
    // The memory makes the callback's destructor call the device, which the callback may not.
    rank.stream().enqueue(
        [&, token, memory = rank.device().allocate(16)] { seen.push_back(word.get()); });
  }
  rank.device().synchronize();
  EXPECT_EQ(seen, (Words{1, 2, 3}));
  EXPECT_EQ(token.use_count(), 1);
}

RANK_TEST(LocalStream, BorrowsAStreamAndTheDefaultStream) {
  const SharedWord<std::uint64_t> word(rank.device(), 0);
  std::uint64_t value = 0;
  for (const StreamView view : {StreamView(rank.stream()), StreamView()}) {
    Stream borrowed = rank.device().borrow_stream(view);
    EXPECT_EQ(borrowed.native(), view.native());
    borrowed.write_value(word.address(), ++value);
    borrowed.synchronize();
    EXPECT_EQ(word.get(), value);
  }
  EXPECT_TRUE(rank.stream().query());  // Dropping the borrowed `Stream` has not destroyed it.
}

RANK_TEST(LocalEvent, MeasuresTimeOnlyIfTimedAndRecorded) {
  const Device device = rank.device();
  Event start = device.create_event({.timed = true});
  Event end = device.create_event({.timed = true});
  Event untimed = device.create_event();
  EXPECT_TRUE(end.query());
  EXPECT_TRUE(is_error(error_of([&] { return end.elapsed_since(start); }),
                       ErrorCode::invalid_argument, {"recorded"}));

  start.record(rank.stream());
  start.synchronize();
  std::this_thread::sleep_for(20ms);
  untimed.record(rank.stream());
  end.record(rank.stream());
  end.synchronize();
  EXPECT_GT(end.elapsed_since(start), 15ms);
  EXPECT_LT(end.elapsed_since(start), 10s);
  EXPECT_TRUE(is_error(error_of([&] { return untimed.elapsed_since(start); }),
                       ErrorCode::invalid_argument, {"timed"}));
}

RANK_TEST(LocalEvent, OrdersOneStreamBehindAnother) {
  SKIP_ON_HOST();
  const SharedWord<std::uint32_t> gate(rank.device(), 0);
  const SharedWord<std::uint32_t> passed(rank.device(), 0);
  Stream other = rank.device().create_stream();
  Event event = rank.device().create_event();
  rank.stream().wait_value(gate.address(), 1, kPatient);
  event.record(rank.stream());
  other.wait(event);
  other.write_value(passed.address(), 1);

  std::this_thread::sleep_for(20ms);
  EXPECT_FALSE(event.query() || other.query() || rank.stream().query());
  EXPECT_EQ(passed.get(), 0U);
  gate.set(1);
  other.synchronize();
  EXPECT_TRUE(event.query());
  EXPECT_EQ(passed.get(), 1U);
}

// Were a release to wait for the device, the write that ends the wait would come too late.
RANK_TEST(LocalStream, AllocatingAndDroppingNeverWaitForASpinningKernel) {
  SKIP_ON_HOST();
  const Device device = rank.device();
  const SharedWord<std::uint32_t> gate(device, 0);
  Stream other = device.create_stream();
  std::vector<Memory> dropped;
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::pinned_host, MemoryKind::managed}) {
    dropped.push_back(device.allocate(4 << 20, kind));
  }

  rank.stream().wait_value(gate.address(), 1, kPatient);
  dropped.push_back(device.allocate(4096, MemoryKind::shareable));
  device.fill(dropped.front().data(), 1, 4 << 20, rank.stream());  // Must outlive this fill.
  dropped.clear();
  std::this_thread::sleep_for(20ms);
  other.write_value(gate.address(), 1);
  EXPECT_FALSE(error_of([&] { rank.stream().synchronize(); }).has_value());
  other.synchronize();
}

}  // namespace symmem::test
