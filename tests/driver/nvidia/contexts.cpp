// Contexts that are not the primary one as symmem first saw it.

#include <chrono>
#include <future>

#include "driver/cluster.hpp"
#include "driver/graph.hpp"
#include "driver/substitute/nvidia/world.hpp"

namespace symmem::test {
namespace {

class Contexts : public testing::Test {
 protected:
  Cluster cluster{threads_on_gpus({0, 1})};
  gpu::Gpu& gpu = cluster.gpu();
  const gpu::Driver& driver = gpu.driver();
  std::shared_ptr<void> page = gpu.pinned_page();
  std::shared_ptr<backend::Stream> default_stream = gpu.borrow_stream({});
  std::uint32_t& word = *static_cast<std::uint32_t*>(page.get());

  void write(std::uint32_t value) { default_stream->write_value({&word, value, sizeof word}); }
};

TEST_F(Contexts, TheDefaultStreamOfAGreenContextIsItsOwn) {
  driver.cuCtxSetCurrent(substitute::make_context(0, /*green=*/true));
  auto producer = substitute::spin(nullptr);
  write(7);
  EXPECT_FALSE(default_stream->query());
  EXPECT_EQ(word, 0U);

  producer.reset();
  default_stream->synchronize();
  EXPECT_EQ(word, 7U);
}

// As the driver does with a replay, the substitute leaves it out of a wait for the primary context.
TEST_F(Contexts, SynchronizeWaitsForAReplayInAGreenContextWhileThatExists) {
  CUcontext green = substitute::make_context(0, /*green=*/true);
  CUstream stream = nullptr;
  driver.cuCtxPushCurrent(green);
  driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  driver.cuCtxPopCurrent(&green);
  const auto graph = substitute::capture(stream, [&] { gpu.submit(stream, [] {}); });

  auto replay = substitute::spin(stream);
  std::future<void> wait = std::async(std::launch::async, [&] { gpu.synchronize(); });
  EXPECT_EQ(wait.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  replay.reset();
  wait.get();

  substitute::destroy_context(green);
  EXPECT_NO_THROW(gpu.synchronize());
}

TEST_F(Contexts, TheDefaultStreamOfACreatedContextIsRefused) {
  driver.cuCtxSetCurrent(substitute::make_context(0, /*green=*/false));
  EXPECT_TRUE(is_error(error_of([&] { write(7); }), ErrorCode::unsupported, {"cuCtxCreate"}));
  EXPECT_EQ(word, 0U);
}

TEST_F(Contexts, AnotherGpusContextSaysNothingOfTheDefaultStream) {
  driver.cuCtxSetCurrent(substitute::make_context(1, /*green=*/false));
  write(7);
  default_stream->synchronize();
  EXPECT_EQ(word, 7U);
}

// The substitute fails any use of a stream or event that the reset has destroyed.
TEST_F(Contexts, AResetIsAnErrorAndNothingOldIsTouched) {
  cluster.allow_leaks();
  auto stream = gpu.create_stream();
  auto event = gpu.create_event({});
  auto memory = gpu.allocate(64, MemoryKind::device, {});
  gpu.fill(memory->data, 0, 64, stream->view());
  substitute::reset_device(0);

  const auto is_refused = [](const auto& call) {
    return is_error(error_of(call), ErrorCode::unsupported, {"cuda:0", "cudaDeviceReset"});
  };
  EXPECT_TRUE(is_refused([&] { write(7); }));
  EXPECT_TRUE(is_refused([&] { stream->synchronize(); }));
  EXPECT_TRUE(is_refused([&] { event->record({}); }));
  EXPECT_TRUE(is_refused([&] { return gpu.allocate(64, MemoryKind::shareable, {}); }));

  stream.reset();
  event.reset();
  memory.reset();
  gpu.process().reaper().flush(std::chrono::seconds(5));
  EXPECT_EQ(substitute::calls("cuMemFreeAsync"), 0);
}

}  // namespace
}  // namespace symmem::test
