// All-gather, one-shot broadcast, gather, scatter and both kinds of all-to-all.
//
// Receivers pull from symmetric inputs, or else senders push to symmetric outputs; a step follows
// either. Otherwise pieces pass through the outboxes, one chunk of each in a step.
#include <array>
#include <cstdint>
#include <cstring>

#include <symmem/limits.hpp>

#include "backend/host/protocols/collectives.hpp"

namespace symmem::host {
namespace {

using backend::Cause;

/// An in-place call's own piece is where it belongs already.
void copy(std::byte* to, Range place, const std::byte* from, std::size_t offset = 0) {
  if (place.bytes != 0 && to + place.offset != from + offset) {
    std::memcpy(to + place.offset, from + offset, place.bytes);
  }
}

/// `Routes` has `source` and `destination`, as `plan::Exchange` does.
template <class Routes>
struct Mover {
  void pull(std::byte* const* inputs) const {
    for (int distance = 0; distance < lockstep.size(); ++distance) {
      const int sender = lockstep.neighbour(distance);
      copy(call.output.data, routes.destination(sender, rank), inputs[sender],
           routes.source(sender, rank).offset);
    }
    lockstep.step();
  }

  void push(std::byte* const* outputs) const {
    store_into_peers(outputs);
    lockstep.step();
  }

  void store_into_peers(std::byte* const* outputs) const {
    constexpr std::size_t kPiece = 16 * kMiB;  // Long enough for `memcpy` to run at its best.
    const Waiter::Writing writing(lockstep.waiter());
    for (int distance = 0; distance < lockstep.size(); ++distance) {
      const int receiver = lockstep.neighbour(distance);
      const Range place = routes.destination(rank, receiver);
      for (std::size_t done = 0; done < place.bytes; done += kPiece) {
        lockstep.waiter().require_healthy();
        copy(outputs[receiver], place.part(done, kPiece), call.input.data,
             routes.source(rank, receiver).offset + done);
      }
    }
  }

  /// `staged`: the last step carried the first chunk.
  void relay(std::size_t longest, bool staged) const {
    std::size_t done = 0;
    do {
      if (done != 0 || !staged) {
        stage(done);
        lockstep.step();
      }
      collect(done);
      done += cells.bytes;
    } while (done < longest);
  }

  void stage(std::size_t done) const {
    for (int distance = 1; distance < lockstep.size(); ++distance) {
      const int receiver = lockstep.neighbour(distance);
      const Range chunk = routes.source(rank, receiver).part(done, cells.bytes);
      if (chunk.bytes == 0) continue;
      std::memcpy(lockstep.outbox(cells, receiver), call.input.data + chunk.offset, chunk.bytes);
      if (cells.stride == 0) return;
    }
  }

  void collect(std::size_t done) const {
    const auto place = [&](int sender) {
      return routes.destination(sender, rank).part(done, cells.bytes);
    };
    copy(call.output.data, place(rank), call.input.data, routes.source(rank, rank).offset + done);
    for (int distance = 1; distance < lockstep.size(); ++distance) {
      const int sender = lockstep.neighbour(distance);
      copy(call.output.data, place(sender), lockstep.inbox(sender, cells, rank));
    }
  }

  Lockstep& lockstep;
  const backend::Collective& call;
  const Routes& routes;
  Cells cells;
  int rank = lockstep.rank();
};

/// The pieces of an uneven all-to-all that this rank sends or receives.
class UnevenRoutes {
 public:
  /// Takes the step in which ranks tell each other where their pieces lie.
  UnevenRoutes(Lockstep& lockstep, const backend::Collective& call,
               const backend::UnevenExchange& counts)
      : lockstep_(lockstep),
        element_(size_of(call.signature.type)),
        cells_(lockstep.cells(sizeof(Notice), true)) {
    static_assert(sizeof(Notice) == kCacheLine, "notices must leave room for the offer");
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
  struct alignas(kCacheLine) Notice {
    Range piece;
    std::size_t longest;  // Of the sender's pieces, so that all ranks take equally many steps.
  };

  void announce(const backend::UnevenExchange& counts) {
    std::size_t used = 0;
    for (int peer = 0; peer < lockstep_.size(); ++peer) {
      const auto count = static_cast<std::size_t>(counts.send_counts[peer]);
      if (count > counts.input_count - used) {
        lockstep_.give_up(Cause::bad_send_counts, peer, count, counts.input_count);
      }
      sent_[peer] = {used * element_, count * element_};
      longest_ = larger(longest_, sent_[peer].bytes);
      used += count;
    }
    for (int peer = 0; peer < lockstep_.size(); ++peer) {
      *reinterpret_cast<Notice*>(lockstep_.outbox(cells_, peer)) = {sent_[peer], longest_};
    }
  }

  void listen(const backend::UnevenExchange& counts) {
    std::size_t used = 0;
    for (int peer = 0; peer < lockstep_.size(); ++peer) {
      const auto& notice =
          *reinterpret_cast<const Notice*>(lockstep_.inbox(peer, cells_, lockstep_.rank()));
      offered_[peer] = notice.piece;
      received_[peer] = {used, notice.piece.bytes};
      counts.received_counts[peer] = static_cast<std::int64_t>(notice.piece.bytes / element_);
      longest_ = larger(longest_, notice.longest);
      used += notice.piece.bytes;
    }
    if (used / element_ > counts.output_count) {
      lockstep_.give_up(Cause::output_overflow, -1, used / element_, counts.output_count);
    }
  }

  Lockstep& lockstep_;
  std::size_t element_;
  Cells cells_;
  std::byte* const* inputs_ = nullptr;
  std::size_t longest_ = 0;
  std::array<Range, kMaxHostRanks> sent_;      // In this rank's input.
  std::array<Range, kMaxHostRanks> offered_;   // In each sender's input.
  std::array<Range, kMaxHostRanks> received_;  // In this rank's output.
};

}  // namespace

void exchange(const Context& context, const backend::Collective& call,
              const plan::Exchange& exchange) {
  Lockstep& lockstep = context.lockstep;
  const std::size_t longest = exchange.places.longest;
  const Mover<plan::Exchange> mover{lockstep, call, exchange,
                                    lockstep.cells(longest, exchange.input_stride != 0)};

  const bool small = longest <= context.thresholds.one_shot_packets || mover.cells.beside_flag;
  Offer offer{&call.input, &call.output};
  if (small || (call.input.buffer == 0 && call.output.buffer == 0)) {
    offer = {.staged = true};
    mover.stage(0);
  }

  const Terms terms = lockstep.open(offer);
  if (terms.inputs != nullptr) {
    mover.pull(terms.inputs);
  } else if (terms.outputs != nullptr) {
    mover.push(terms.outputs);
  } else {
    mover.relay(longest, terms.staged);
  }
}

void exchange_uneven(const Context& context, const backend::Collective& call,
                     const backend::UnevenExchange& exchange) {
  Lockstep& lockstep = context.lockstep;
  const UnevenRoutes routes(lockstep, call, exchange);
  const Mover<UnevenRoutes> mover{lockstep, call, routes, lockstep.cells(routes.longest(), true)};

  // Both ways take another step, in which peers learn of an overflow.
  if (routes.inputs() != nullptr) {
    mover.pull(routes.inputs());
  } else {
    mover.relay(routes.longest(), false);
  }
}

}  // namespace symmem::host
