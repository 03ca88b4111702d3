// The uneven all-to-all on a GPU.
#include "collectives/all_to_all_uneven/form.hpp"

#include "backend/gpu/engine.hpp"
#include "backend/gpu/protocols.hpp"
#include "base/fail.hpp"

namespace symmem::all_to_all_uneven {
namespace {

class GpuForm final : public Form {
 public:
  explicit GpuForm(gpu::Engine& engine) : engine_(engine) {}

  void run(const backend::Collective& call, const UnevenExchange& counts) override {
    if (counts.has_host_counts()) fail(ErrorCode::unsupported, "a GPU needs device counts");
    engine_.run(bulk_, call, counts);
  }

 private:
  gpu::Engine& engine_;
  gpu::Protocol<UnevenExchange> bulk_ = gpu::load_uneven_exchange(engine_.launcher());
};

}  // namespace

const backend::Recipe<gpu::Engine> kGpuRecipe = backend::Recipe<gpu::Engine>::of<GpuForm>();

}  // namespace symmem::all_to_all_uneven
