// Kernels that belong to the user's CUDA runtime, which symmem gets as a `CUkernel`.

#include "driver/cluster.hpp"
#include "driver/substitute/nvidia/world.hpp"

namespace symmem::test {
namespace {

class UserKernels : public testing::Test {
 protected:
  /// Returns once the kernel has run.
  static void launch(gpu::Gpu& on, const gpu::Kernel& kernel, gpu::Grid grid) {
    const std::uint64_t parameter = 0;
    on.launch(kernel, grid, &parameter, {});
    on.borrow_stream({})->synchronize();
  }

  Cluster cluster{threads_on_gpus({0, 1})};
  gpu::Gpu& gpu = cluster.gpu();
};

TEST_F(UserKernels, TellTheirLimitsAndTheSizeOfTheirParameter) {
  const gpu::Kernel kernel = gpu.load_user_kernel(substitute::make_kernel(
      {.parameters = {200}, .architecture = 80, .max_threads = 384, .static_shared_bytes = 1024}));
  EXPECT_EQ(kernel.parameter_bytes, 200U);
  EXPECT_EQ(kernel.architecture, 80);
  EXPECT_EQ(kernel.max_threads, 384);
  EXPECT_EQ(kernel.max_shared_bytes, substitute::kMaxSharedBytes - 1024);
}

TEST_F(UserKernels, MustTakeExactlyOneParameter) {
  const auto load = [&](std::vector<std::size_t> parameters) {
    CUkernel handle = substitute::make_kernel({.parameters = std::move(parameters)});
    return error_of([&] { return gpu.load_user_kernel(handle); });
  };
  EXPECT_TRUE(is_error(load({}), ErrorCode::invalid_argument, {"0 parameters", "exactly one"}));
  EXPECT_TRUE(is_error(load({8, 4, 4}), ErrorCode::invalid_argument, {"3 parameters"}));
}

TEST_F(UserKernels, NullIsRefused) {
  EXPECT_TRUE(is_error(error_of([&] { return gpu.load_user_kernel(nullptr); }),
                       ErrorCode::invalid_argument, {"the kernel is null"}));
}

TEST_F(UserKernels, AFailedDriverCallIsNamed) {
  for (const std::string_view failing :
       {"cuKernelGetFunction", "cuFuncLoad", "cuFuncGetParamInfo", "cuFuncSetAttribute"}) {
    substitute::sabotage([=](std::string_view call, int) {
      return call == failing ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
    });
    EXPECT_TRUE(is_error(error_of([&] { return gpu.load_user_kernel(substitute::make_kernel()); }),
                         ErrorCode::system, {failing}));
  }
  substitute::sabotage({});
}

// The substitute fails a launch of a function that is not loaded, or is another GPU's.
TEST_F(UserKernels, AreLoadedInFullForEachGpu) {
  CUkernel handle = substitute::make_kernel();
  for (const int rank : {0, 1}) {
    launch(cluster.gpu(rank), cluster.gpu(rank).load_user_kernel(handle), {3 + rank, 64});
    EXPECT_EQ(substitute::last_launch(), (substitute::Launch{handle, 3 + rank, 64, 0}));
  }
}

TEST_F(UserKernels, MayUseAllTheSharedMemoryOfABlock) {
  CUkernel handle = substitute::make_kernel({.static_shared_bytes = 4096});
  const gpu::Kernel kernel = gpu.load_user_kernel(handle);
  const int room = substitute::kMaxSharedBytes - 4096;
  launch(gpu, kernel, {.blocks = 2, .threads = 32, .shared_bytes = room});
  EXPECT_EQ(substitute::last_launch(), (substitute::Launch{handle, 2, 32, room}));
}

TEST_F(UserKernels, LoadedInAGreenContextRunThereAndOutsideIt) {
  CUcontext green = substitute::make_context(0, /*green=*/true);
  gpu.driver().cuCtxSetCurrent(green);
  CUkernel handle = substitute::make_kernel();
  const gpu::Kernel kernel = gpu.load_user_kernel(handle);

  CUcontext current = nullptr;
  gpu.driver().cuCtxGetCurrent(&current);
  EXPECT_EQ(current, green);
  launch(gpu, kernel, {1, 32});

  gpu.select();
  launch(gpu, kernel, {2, 32});
  EXPECT_EQ(substitute::last_launch(), (substitute::Launch{handle, 2, 32, 0}));
}

// The substitute fails a load that could wait for the device.
TEST_F(UserKernels, CanBeLoadedAgainWhileAKernelSpins) {
  CUkernel handle = substitute::make_kernel();
  const gpu::Kernel first = gpu.load_user_kernel(handle);
  const auto stream = gpu.create_stream();
  const auto spinning = substitute::spin(stream->view().native());
  EXPECT_EQ(gpu.load_user_kernel(handle).function, first.function);
  EXPECT_EQ(substitute::calls("cuFuncSetAttribute"), 1);
}

}  // namespace
}  // namespace symmem::test
