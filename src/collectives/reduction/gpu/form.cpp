// The reductions on a GPU.
#include "collectives/reduction/form.hpp"

#include "backend/gpu/engine.hpp"
#include "backend/gpu/protocols.hpp"

namespace symmem::reduction {
namespace {

class GpuForm final : public Form {
 public:
  explicit GpuForm(gpu::Engine& engine) : engine_(engine) {}

  void run(const backend::Collective& call, const plan::Reduction& plan) override {
    engine_.run(protocol(call.signature, plan), call, plan);
  }

 private:
  [[nodiscard]] const gpu::Protocol<plan::Reduction>& protocol(const plan::Signature& signature,
                                                               const plan::Reduction& plan) const {
    constexpr std::size_t kVectorBytes = 16;
    const bool dense = gpu::is_usual_sum(engine_.target().ranks, signature);
    const bool whole_vectors = plan.slices.total != 0 && plan.slices.total % kVectorBytes == 0;
    switch (signature.kernel) {
      case plan::KernelId::one_shot_ll:
        if (dense) return dense_one_shot_;
        return signature.operation == plan::Operation::all_reduce ? packet_all_reduce_ : packets_;
      case plan::KernelId::two_shot_ll: return dense ? dense_two_shot_ : packets_;
      case plan::KernelId::two_shot_bulk: return dense && whole_vectors ? two_shot_sum_ : bulk_;
      case plan::KernelId::multicast: return multicast_;
      default: return bulk_;
    }
  }

  gpu::Engine& engine_;
  gpu::Protocol<plan::Reduction> packet_all_reduce_ =
      gpu::load_packet_all_reduce(engine_.launcher());
  gpu::Protocol<plan::Reduction> packets_ = gpu::load_packet_reduction(engine_.launcher());
  gpu::Protocol<plan::Reduction> bulk_ = gpu::load_bulk_reduction(engine_.launcher());
  gpu::Protocol<plan::Reduction> dense_one_shot_ =
      gpu::load_dense_one_shot(engine_.launcher(), engine_.workspaces());
  gpu::Protocol<plan::Reduction> dense_two_shot_ =
      gpu::load_dense_two_shot(engine_.launcher(), engine_.workspaces());
  gpu::Protocol<plan::Reduction> two_shot_sum_ = gpu::load_two_shot_sum(engine_.launcher());
  gpu::Protocol<plan::Reduction> multicast_ = gpu::load_multicast_all_reduce(engine_.launcher());
};

}  // namespace

const backend::Recipe<gpu::Engine> kGpuRecipe = backend::Recipe<gpu::Engine>::of<GpuForm>();

}  // namespace symmem::reduction
