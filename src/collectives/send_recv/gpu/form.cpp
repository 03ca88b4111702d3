// Send and receive on a GPU.
#include "collectives/send_recv/form.hpp"

#include <cstddef>

#include <symmem/device/detail/workspace.hpp>

#include "backend/gpu/engine.hpp"
#include "collectives/send_recv/gpu/state.hpp"
#include "collectives/send_recv/gpu/transfer.hpp"

namespace symmem::send_recv {
namespace {

static_assert(detail::kCollectivesOffset + sizeof(gpu::messages::MessageState) <= 12 * kMiB);

class GpuForm final : public Form {
 public:
  static std::size_t scratch_bytes(int /*ranks*/) { return sizeof(gpu::messages::MessageState); }

  GpuForm(gpu::Engine& engine, PeerPointer<std::byte> scratch)
      : engine_(engine),
        transfers_(engine.launcher(scratch),
                   engine.on_device<gpu::messages::MessageCounters>(scratch)) {}

  void run(const backend::Call& call, Messages sends, Messages receives) override {
    engine_.run(transfers_, call, sends, receives);
  }

  void await_posted(MessageLane lane, std::uint64_t ticket) override {
    engine_.monitor().await(lane, ticket);
  }
  void withdraw_receives(std::uint64_t ticket) override {
    engine_.monitor().withdraw_receives(ticket);
  }
  void fast_forward(std::uint64_t steps, StreamView stream) override {
    transfers_.fast_forward(steps, stream);
  }

 private:
  gpu::Engine& engine_;
  gpu::messages::Transfers transfers_;
};

}  // namespace

const backend::Recipe<gpu::Engine> kGpuRecipe = backend::Recipe<gpu::Engine>::of<GpuForm>();

}  // namespace symmem::send_recv
