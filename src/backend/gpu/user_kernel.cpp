// Runs a kernel of the user's as the engine runs its own.
#include "backend/user_kernel.hpp"

#include <memory>

#include <symmem/arithmetic.hpp>

#include "backend/gpu/engine.hpp"

namespace symmem::gpu {
namespace {

class LoadedKernel final : public backend::UserKernel {
 public:
  LoadedKernel(Engine& engine, Kernel kernel) : engine_(engine), kernel_(kernel) {}

  [[nodiscard]] std::size_t argument_bytes() const override { return kernel_.parameter_bytes; }

  [[nodiscard]] Grid largest() const override {
    return {engine_.launcher().largest.blocks,
            static_cast<int>(round_down(kernel_.max_threads, arch::kWarpSize)),
            kernel_.max_shared_bytes};
  }

  [[nodiscard]] Grid spread(std::size_t bytes) const override {
    constexpr std::size_t kBytesPerThread = 16;
    const gpu::Grid grid = engine_.launcher().spread(bytes / kBytesPerThread);
    return {grid.blocks, grid.threads, 0};
  }

  void launch(const backend::Call& call, Grid grid, GroupHandle& arguments) const override {
    const Launcher& launcher = engine_.launcher();
    const std::size_t loaded =
        call.signature.count * size_of(call.signature.type) * launcher.group.size;
    const auto queue = [&](const backend::Call& /*call*/) {
      // By reference, since the driver copies the user's whole struct from that address.
      launcher.launch<Head&>(kernel_, {grid.blocks, grid.threads, grid.shared_bytes}, call,
                             reinterpret_cast<Head&>(arguments), loaded);
    };
    engine_.run(queue, call);
  }

 private:
  /// How every kernel's parameter begins.
  struct Head {
    GroupHandle group;
  };

  Engine& engine_;
  Kernel kernel_;
};

}  // namespace

std::unique_ptr<backend::UserKernel> Engine::load_user_kernel(void* handle, bool dependent) {
  Kernel kernel = launcher_.context->load_user_kernel(handle);
  kernel.dependent = dependent && launcher_.dependent_launch && kernel.architecture >= 90;
  return std::make_unique<LoadedKernel>(*this, kernel);
}

}  // namespace symmem::gpu
