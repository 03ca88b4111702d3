// The fused norm on a GPU.
#include "collectives/rms_norm/form.hpp"

#include "backend/gpu/engine.hpp"
#include "collectives/rms_norm/gpu/protocols.hpp"

namespace symmem::rms_norm {
namespace {

class GpuForm final : public Form {
 public:
  explicit GpuForm(gpu::Engine& engine) : engine_(engine) {}

  void run(const backend::Collective& call, const Norm& norm) override {
    engine_.run(protocol(call.signature.kernel), call, norm);
  }

 private:
  [[nodiscard]] const Protocol& protocol(plan::KernelId kernel) const {
    if (kernel == plan::KernelId::multicast) return multicast_;
    return is_ll(kernel) ? ll_ : bulk_;
  }

  gpu::Engine& engine_;
  Protocol ll_ = load_ll(engine_.launcher());
  Protocol bulk_ = load_bulk(engine_.launcher());
  Protocol multicast_ = load_multicast(engine_.launcher(), engine_.multicast_staging());
};

}  // namespace

const backend::Recipe<gpu::Engine> kGpuRecipe = backend::Recipe<gpu::Engine>::of<GpuForm>();

}  // namespace symmem::rms_norm
