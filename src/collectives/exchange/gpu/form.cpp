// The collectives that only copy, on a GPU.
#include "collectives/exchange/form.hpp"

#include "backend/gpu/engine.hpp"
#include "backend/gpu/protocols.hpp"

namespace symmem::exchange {
namespace {

class GpuForm final : public Form {
 public:
  explicit GpuForm(gpu::Engine& engine) : engine_(engine) {}

  void run(const backend::Collective& call, const plan::Exchange& plan) override {
    engine_.run(protocol(call.signature.kernel), call, plan);
  }

 private:
  [[nodiscard]] const gpu::Protocol<plan::Exchange>& protocol(plan::KernelId kernel) const {
    switch (kernel) {
      case plan::KernelId::one_shot_ll: return ll_;
      case plan::KernelId::multicast: return multicast_;
      case plan::KernelId::copy_engine: return copy_engine_;
      default: return bulk_;
    }
  }

  gpu::Engine& engine_;
  gpu::Protocol<plan::Exchange> ll_ = gpu::load_packet_exchange(engine_.launcher());
  gpu::Protocol<plan::Exchange> bulk_ = gpu::load_bulk_exchange(engine_.launcher());
  gpu::Protocol<plan::Exchange> multicast_ = gpu::load_multicast_all_gather(engine_.launcher());
  gpu::Protocol<plan::Exchange> copy_engine_ =
      gpu::load_copy_engine_all_gather(engine_.launcher(), engine_.workspaces());
};

}  // namespace

const backend::Recipe<gpu::Engine> kGpuRecipe = backend::Recipe<gpu::Engine>::of<GpuForm>();

}  // namespace symmem::exchange
