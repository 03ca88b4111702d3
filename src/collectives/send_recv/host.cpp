// Send and receive on the host.
#include "backend/host/engine.hpp"
#include "collectives/send_recv/form.hpp"
#include "collectives/send_recv/rings.hpp"

namespace symmem::send_recv {
namespace {

class HostForm final : public Form {
 public:
  static std::size_t scratch_bytes(int ranks) { return host::Rings::footprint(ranks); }

  HostForm(host::Engine& engine, PeerPointer<std::byte> scratch)
      : rings_(engine.waiter(), scratch) {}

  void run(const backend::Call& call, Messages sends, Messages receives) override {
    rings_.transfer(call, sends, receives);
  }

  void fast_forward(std::uint64_t steps, StreamView /*stream*/) override {
    rings_.fast_forward(steps);
  }

 private:
  host::Rings rings_;
};

}  // namespace

const backend::Recipe<host::Engine> kHostRecipe = backend::Recipe<host::Engine>::of<HostForm>();

}  // namespace symmem::send_recv
