// The barrier of several islands. Agreeing on the call is all of it.
#include "collectives/barrier/form.hpp"
#include "runtime/islands/engine.hpp"

namespace symmem::barrier {
namespace {

class IslandsForm final : public Form {
 public:
  explicit IslandsForm(islands::Engine& engine) : engine_(engine) {}

  void run(const backend::Call& call) override {
    engine_.run_collective(call, [] {});
  }

 private:
  islands::Engine& engine_;
};

}  // namespace

const backend::Recipe<islands::Engine> kIslandsRecipe =
    backend::Recipe<islands::Engine>::of<IslandsForm>();

}  // namespace symmem::barrier
