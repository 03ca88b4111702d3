// A router for several islands.
#include "base/fail.hpp"
#include "collectives/experts/form.hpp"
#include "runtime/islands/engine.hpp"

namespace symmem::experts {
namespace {

class IslandsForm final : public Form {
 public:
  explicit IslandsForm(islands::Engine& /*engine*/) {}

  [[nodiscard]] std::size_t transport_bytes(const Geometry&) const override { refuse(); }
  [[nodiscard]] std::size_t route_bytes(const Geometry&, int) const override { refuse(); }
  std::unique_ptr<Transport> open(const Geometry&, const runtime::Buffer&, Map) override {
    refuse();
  }

 private:
  [[noreturn]] static void refuse() {
    fail(ErrorCode::unsupported, "there is no router for several islands");
  }
};

}  // namespace

const backend::Recipe<islands::Engine> kIslandsRecipe =
    backend::Recipe<islands::Engine>::of<IslandsForm>();

}  // namespace symmem::experts
