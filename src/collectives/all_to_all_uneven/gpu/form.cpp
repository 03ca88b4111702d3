// The uneven all-to-all on a GPU.
#include "collectives/all_to_all_uneven/form.hpp"

#include "backend/gpu/engine.hpp"
#include "collectives/all_to_all_uneven/gpu/protocols.hpp"

namespace symmem::all_to_all_uneven {
namespace {

/// The longest piece may be twice as long as those of an even exchange in packets.
std::size_t packet_limit(const plan::Target& target) {
  return 2 * plan::longest_share(target.thresholds, target.ranks);
}

class GpuForm final : public Form {
 public:
  explicit GpuForm(gpu::Engine& engine) : engine_(engine) {}

  void run(const backend::Collective& call, const UnevenExchange& counts) override {
    engine_.run(protocol_, call, counts);
  }

 private:
  gpu::Engine& engine_;
  Protocol protocol_ = load_protocol(engine_.launcher(), packet_limit(engine_.target()));
};

}  // namespace

const backend::Recipe<gpu::Engine> kGpuRecipe = backend::Recipe<gpu::Engine>::of<GpuForm>();

}  // namespace symmem::all_to_all_uneven
