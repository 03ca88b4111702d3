// How pieces move between host ranks. Receivers pull from symmetric inputs, or else senders push to
// symmetric outputs; a step follows either. Otherwise pieces pass through the outboxes, one chunk
// of each in a step.
#pragma once

#include <cstddef>
#include <cstring>

#include "backend/call.hpp"
#include "backend/host/protocols/lockstep.hpp"

namespace symmem::exchange {

/// An in-place call's own piece is where it belongs already.
inline void copy_piece(std::byte* to, Range place, const std::byte* from, std::size_t offset = 0) {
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
      copy_piece(call.output.data, routes.destination(sender, rank), inputs[sender],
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
    const host::Waiter::Writing writing(lockstep.waiter());
    for (int distance = 0; distance < lockstep.size(); ++distance) {
      const int receiver = lockstep.neighbour(distance);
      const Range place = routes.destination(rank, receiver);
      for (std::size_t done = 0; done < place.bytes; done += kPiece) {
        lockstep.waiter().require_healthy();
        copy_piece(outputs[receiver], place.part(done, kPiece), call.input.data,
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
    copy_piece(call.output.data, place(rank), call.input.data,
               routes.source(rank, rank).offset + done);
    for (int distance = 1; distance < lockstep.size(); ++distance) {
      const int sender = lockstep.neighbour(distance);
      copy_piece(call.output.data, place(sender), lockstep.inbox(sender, cells, rank));
    }
  }

  host::Lockstep& lockstep;
  const backend::Collective& call;
  const Routes& routes;
  host::Cells cells;
  int rank = lockstep.rank();
};

}  // namespace symmem::exchange
