// A router on a GPU.
#include "collectives/experts/form.hpp"
#include "backend/gpu/engine.hpp"
#include "base/fail.hpp"

namespace symmem::experts {
namespace {

class GpuForm final : public Form {
 public:
  explicit GpuForm(gpu::Engine& /*engine*/) {}

  [[nodiscard]] std::size_t transport_bytes(const Geometry&) const override { refuse(); }
  [[nodiscard]] std::size_t route_bytes(const Geometry&, int) const override { refuse(); }
  std::unique_ptr<Transport> open(const Geometry&, const runtime::Buffer&, Map) override {
    refuse();
  }

 private:
  [[noreturn]] static void refuse() { fail(ErrorCode::unsupported, "there is no router on a GPU"); }
};

}  // namespace

const backend::Recipe<gpu::Engine> kGpuRecipe = backend::Recipe<gpu::Engine>::of<GpuForm>();

}  // namespace symmem::experts
