// A router on the host.
#include "backend/host/engine.hpp"
#include "base/fail.hpp"
#include "collectives/experts/form.hpp"

namespace symmem::experts {
namespace {

class HostForm final : public Form {
 public:
  explicit HostForm(host::Engine& /*engine*/) {}

  [[nodiscard]] std::size_t transport_bytes(const Geometry&) const override { refuse(); }
  [[nodiscard]] std::size_t route_bytes(const Geometry&, int) const override { refuse(); }
  std::unique_ptr<Transport> open(const Geometry&, const runtime::Buffer&, Map) override {
    refuse();
  }

 private:
  [[noreturn]] static void refuse() {
    fail(ErrorCode::unsupported, "there is no router on the host");
  }
};

}  // namespace

const backend::Recipe<host::Engine> kHostRecipe = backend::Recipe<host::Engine>::of<HostForm>();

}  // namespace symmem::experts
