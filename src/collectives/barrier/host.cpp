// The barrier on the host: one step, with nothing in the outboxes.
#include "backend/host/engine.hpp"
#include "collectives/barrier/form.hpp"

namespace symmem::barrier {
namespace {

class HostForm final : public Form {
 public:
  explicit HostForm(host::Engine& engine) : engine_(engine) {}

  void run(const backend::Call& call) override {
    const host::Lockstep::Turn turn(engine_.lockstep(), call);
    engine_.lockstep().step();
  }

 private:
  host::Engine& engine_;
};

}  // namespace

const backend::Recipe<host::Engine> kHostRecipe = backend::Recipe<host::Engine>::of<HostForm>();

}  // namespace symmem::barrier
