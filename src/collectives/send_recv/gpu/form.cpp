// Send and receive on a GPU.
#include "collectives/send_recv/form.hpp"

#include "backend/gpu/engine.hpp"
#include "backend/gpu/protocols.hpp"
#include "collectives/send_recv/gpu/state.hpp"

namespace symmem::send_recv {
namespace {

class GpuForm final : public Form {
 public:
  static std::size_t scratch_bytes(int /*ranks*/) { return sizeof(gpu::MessageState); }

  GpuForm(gpu::Engine& engine, PeerPointer<std::byte> scratch)
      : engine_(engine),
        transfer_(gpu::load_transfer(engine.launcher(scratch))),
        fast_forward_(gpu::load_transfer_fast_forward(engine.launcher(scratch))) {}

  void run(const backend::Call& call, Messages sends, Messages receives) override {
    engine_.run(transfer_, call, sends, receives);
  }

  void await_posted(MessageLane lane, std::uint64_t ticket) override {
    engine_.monitor().await(lane, ticket);
  }
  void withdraw_receives(std::uint64_t ticket) override {
    engine_.monitor().withdraw_receives(ticket);
  }
  void fast_forward(std::uint64_t steps, StreamView stream) override {
    fast_forward_(steps, stream);
  }

 private:
  gpu::Engine& engine_;
  gpu::Transfer transfer_;
  std::function<void(std::uint64_t, StreamView)> fast_forward_;
};

}  // namespace

const backend::Recipe<gpu::Engine> kGpuRecipe = backend::Recipe<gpu::Engine>::of<GpuForm>();

}  // namespace symmem::send_recv
