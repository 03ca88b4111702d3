// All-gather, one-shot broadcast, gather, scatter and all-to-all on the host.
#include "backend/host/engine.hpp"
#include "collectives/exchange/form.hpp"
#include "collectives/exchange/host_mover.hpp"

namespace symmem::exchange {
namespace {

class HostForm final : public Form {
 public:
  explicit HostForm(host::Engine& engine) : engine_(engine) {}

  void run(const backend::Collective& call, const plan::Exchange& plan) override {
    host::Lockstep& lockstep = engine_.lockstep();
    const host::Lockstep::Turn turn(lockstep, call);
    const std::size_t longest = plan.places.longest;
    const Mover<plan::Exchange> mover{lockstep, call, plan,
                                      lockstep.cells(longest, plan.input_stride != 0)};

    host::Offer offer{&call.input, &call.output};
    if (is_staged(call.signature.kernel) || mover.cells.beside_flag ||
        (call.input.buffer == 0 && call.output.buffer == 0)) {
      offer = {.staged = true};
      mover.stage(0);
    }

    const host::Access access = lockstep.open(offer);
    if (access.inputs != nullptr) {
      mover.pull(access.inputs);
    } else if (access.outputs != nullptr) {
      mover.push(access.outputs);
    } else {
      mover.relay(longest, access.staged);
    }
  }

 private:
  host::Engine& engine_;
};

}  // namespace

const backend::Recipe<host::Engine> kHostRecipe = backend::Recipe<host::Engine>::of<HostForm>();

}  // namespace symmem::exchange
