// The barrier on a GPU.
#include "collectives/barrier/form.hpp"

#include "backend/gpu/engine.hpp"
#include "collectives/barrier/gpu/protocols.hpp"

namespace symmem::barrier {
namespace {

class GpuForm final : public Form {
 public:
  explicit GpuForm(gpu::Engine& engine) : engine_(engine) {}

  void run(const backend::Call& call) override { engine_.run(flags_, call); }

 private:
  gpu::Engine& engine_;
  Protocol flags_ = load_protocol(engine_.launcher());
};

}  // namespace

const backend::Recipe<gpu::Engine> kGpuRecipe = backend::Recipe<gpu::Engine>::of<GpuForm>();

}  // namespace symmem::barrier
