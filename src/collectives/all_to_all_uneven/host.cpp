// The uneven all-to-all on the host. In a first step each sender tells each receiver where its
// piece lies; then the pieces move as those of any exchange do.
#include <array>
#include <cstdint>

#include <symmem/limits.hpp>

#include "backend/host/engine.hpp"
#include "backend/incident.hpp"
#include "collectives/all_to_all_uneven/form.hpp"
#include "collectives/exchange/host_mover.hpp"

namespace symmem::all_to_all_uneven {
namespace {

/// The pieces that this rank sends or receives.
class Routes {
 public:
  /// Takes the step in which ranks tell each other where their pieces lie.
  Routes(host::Lockstep& lockstep, const backend::Collective& call, const UnevenExchange& counts)
      : lockstep_(lockstep),
        type_(call.signature.type),
        element_(size_of(type_)),
        cells_(lockstep.cells(sizeof(Notice), true)) {
    static_assert(sizeof(Notice) == host::kCacheLine, "notices must leave room for the offer");
    announce(counts);
    inputs_ = lockstep.open({.input = &call.input}).inputs;
    listen(counts);
  }

  [[nodiscard]] std::byte* const* inputs() const { return inputs_; }
  [[nodiscard]] std::size_t longest() const { return longest_; }

  [[nodiscard]] Range source(int sender, int receiver) const {
    return sender == lockstep_.rank() ? sent_[receiver] : offered_[sender];
  }
  [[nodiscard]] Range destination(int sender, int /*receiver*/) const { return received_[sender]; }

 private:
  struct alignas(host::kCacheLine) Notice {
    Range piece;
    std::size_t longest;  // Of the sender's pieces, so that all ranks take equally many steps.
  };

  void announce(const UnevenExchange& counts) {
    std::size_t used = 0;
    for (int peer = 0; peer < lockstep_.size(); ++peer) {
      const std::size_t count = counts.has_host_counts()
                                    ? counts.host_send[peer]
                                    : static_cast<std::size_t>(counts.send_counts[peer]);
      if (count > counts.input_count - used) {
        lockstep_.give_up(backend::Cause::bad_send_counts, peer, count, counts.input_count);
      }
      sent_[peer] = {used * element_, count * element_};
      longest_ = larger(longest_, sent_[peer].bytes);
      used += count;
    }
    for (int peer = 0; peer < lockstep_.size(); ++peer) {
      *reinterpret_cast<Notice*>(lockstep_.outbox(cells_, peer)) = {sent_[peer], longest_};
    }
  }

  void listen(const UnevenExchange& counts) {
    std::size_t used = 0;
    for (int peer = 0; peer < lockstep_.size(); ++peer) {
      const auto& notice =
          *reinterpret_cast<const Notice*>(lockstep_.inbox(peer, cells_, lockstep_.rank()));
      offered_[peer] = notice.piece;
      received_[peer] = {used, notice.piece.bytes};
      if (counts.has_host_counts()) {
        require_same_bytes(peer, counts.host_receive[peer] * element_, notice.piece.bytes);
      } else {
        counts.received_counts[peer] = static_cast<std::int64_t>(notice.piece.bytes / element_);
      }
      longest_ = larger(longest_, notice.longest);
      used += notice.piece.bytes;
    }
    if (used / element_ > counts.output_count) {
      lockstep_.give_up(backend::Cause::output_overflow, -1, used / element_, counts.output_count);
    }
  }

  void require_same_bytes(int sender, std::size_t expected, std::size_t sent) const {
    if (expected == sent) return;
    const auto label = [&](std::size_t bytes) {
      return backend::message_label({nullptr, bytes, sender, type_, 0, nullptr});
    };
    lockstep_.give_up(backend::Cause::message_mismatch, sender, label(expected), label(sent));
  }

  host::Lockstep& lockstep_;
  DataType type_;
  std::size_t element_;
  host::Cells cells_;
  std::byte* const* inputs_ = nullptr;
  std::size_t longest_ = 0;
  std::array<Range, kMaxHostRanks> sent_;      // In this rank's input.
  std::array<Range, kMaxHostRanks> offered_;   // In each sender's input.
  std::array<Range, kMaxHostRanks> received_;  // In this rank's output.
};

class HostForm final : public Form {
 public:
  explicit HostForm(host::Engine& engine) : engine_(engine) {}

  void run(const backend::Collective& call, const UnevenExchange& counts) override {
    host::Lockstep& lockstep = engine_.lockstep();
    const host::Lockstep::Turn turn(lockstep, call);
    const Routes routes(lockstep, call, counts);
    const exchange::Mover<Routes> mover{lockstep, call, routes,
                                        lockstep.cells(routes.longest(), true)};

    // Both ways take another step, in which peers learn that a receiver has refused the counts.
    if (routes.inputs() != nullptr) {
      mover.pull(routes.inputs());
    } else {
      mover.relay(routes.longest(), false);
    }
  }

 private:
  host::Engine& engine_;
};

}  // namespace

const backend::Recipe<host::Engine> kHostRecipe = backend::Recipe<host::Engine>::of<HostForm>();

}  // namespace symmem::all_to_all_uneven
