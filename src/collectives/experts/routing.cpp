#include "collectives/experts/routing.hpp"

#include <algorithm>
#include <utility>

#include <symmem/arithmetic.hpp>

namespace symmem::experts {
namespace {

using detail::Cause;

std::size_t header_offset(const Geometry& geometry) {
  return round_up((2 * geometry.bins() + 1) * sizeof(std::int32_t), alignof(Routing::Header));
}

}  // namespace

Mistake find_slots(const Geometry& geometry, Map map, int rank, const RoutePlan& route,
                   std::int32_t* slots) {
  for (int choice = 0; choice < route.tokens * geometry.top_k; ++choice) {
    const std::int64_t id = route.id(choice);
    if (id < -1 || id >= geometry.experts) {
      return {Cause::unknown_expert,
              {static_cast<std::uint64_t>(id), static_cast<std::uint64_t>(choice)}};
    }
    slots[choice] = id < 0 ? -1 : map.slot_of(static_cast<int>(id), rank, choice / geometry.top_k);
  }
  return {};
}

Tallies::Tallies(const Geometry& geometry)
    : next_row(static_cast<std::size_t>(geometry.ranks) * (geometry.flat ? 1 : geometry.bins())),
      last_token(geometry.ranks),
      next_seat(geometry.ranks),
      first_seat_there(geometry.ranks) {}

/// Goes through all choices twice: to count the rows of each bin of each rank, and to hand them
/// out. A gate's choices are as good as random, so neither walk branches on where one goes.
class Routing::Resolver {
 public:
  Resolver(const Routing& routing, std::span<const Slots> slots, Tallies& tallies)
      : routing_(routing), geometry_(routing.geometry), slots_(slots), tallies_(tallies) {}

  /// Returns the most seats of any rank.
  int run() {
    std::ranges::fill(tallies_.next_row, 0);
    int most_seats = 0;
    for (int source = 0; source < geometry_.ranks; ++source) {
      most_seats = larger(most_seats, count(source));
    }
    find_offsets();
    routing_.first_arrival_[0] = 0;
    for (int source = 0; source < geometry_.ranks; ++source) assign(source);
    return most_seats;
  }

 private:
  struct Choice {
    int index;
    int rank;
    int expert;
    int new_rows;  // 1, or 0 if it shares the row of an earlier choice.
  };

  /// Skips the choices of no expert.
  template <class Visit>
  void for_each_choice(int source, const Visit& visit) {
    std::ranges::fill(tallies_.last_token, -1);
    const Slots slots = slots_[source];
    const int local_experts = geometry_.local_experts;
    const int by_expert = geometry_.flat ? 0 : 1;
    for (int index = 0, token = 0; std::cmp_less(index, slots.size()); ++token) {
      for (const int end = index + geometry_.top_k; index < end; ++index) {
        const int slot = slots[index];
        if (slot < 0) continue;
        const int rank = slot / local_experts;
        const int first = std::exchange(tallies_.last_token[rank], token) != token ? 1 : 0;
        visit(Choice{index, rank, slot % local_experts, first | by_expert});
      }
    }
  }

  /// In the flat layout a rank's rows are in the order of this walk, so it has one counter.
  std::int32_t& next_row(const Choice& choice) {
    return tallies_.next_row[geometry_.flat ? choice.rank : choice.rank * bins_ + choice.expert];
  }

  /// Returns the seats of `source`.
  int count(int source) {
    const int rank = routing_.rank;
    std::ranges::fill(tallies_.next_seat, 0);
    for_each_choice(source, [&](const Choice& choice) {
      tallies_.next_seat[choice.rank] += choice.new_rows;
      if (!geometry_.flat) ++next_row(choice);
    });
    if (geometry_.flat) routing_.counts[source] = tallies_.next_seat[rank];

    tallies_.next_seat[source] = 0;
    int seats = 0;
    for (int peer = 0; peer < geometry_.ranks; ++peer) {
      if (peer == rank) tallies_.first_seat_there[source] = seats;
      if (source == rank) routing_.first_seat_[peer] = seats;
      seats += tallies_.next_seat[peer];
    }
    if (source == rank) routing_.first_seat_[geometry_.ranks] = seats;
    return seats;
  }

  /// Writes the offsets of `counts`, which it may overwrite. Returns the last, which ends them all.
  std::int32_t scan(const std::int32_t* counts, std::int32_t* offsets) const {
    std::int32_t offset = 0;
    for (int bin = 0; bin < bins_; ++bin) {
      const auto padded = static_cast<std::int32_t>(round_up(counts[bin], geometry_.alignment));
      offsets[bin] = std::exchange(offset, offset + padded);
    }
    return offset;
  }

  void find_offsets() {
    if (!geometry_.flat) {
      const auto bins_of = [&](std::size_t rank) { return &tallies_.next_row[rank * bins_]; };
      std::copy_n(bins_of(routing_.rank), bins_, routing_.counts);
      for (int rank = 0; rank < geometry_.ranks; ++rank) scan(bins_of(rank), bins_of(rank));
    }
    routing_.offsets[bins_] = scan(routing_.counts, routing_.offsets);
  }

  void assign(int source) {
    const bool own = source == routing_.rank;
    if (own) {
      std::fill_n(routing_.departures_, slots_[source].size(), Departure{-1, -1, -1});
      std::copy_n(routing_.first_seat_, geometry_.ranks, tallies_.next_seat.begin());
    }
    std::int32_t arrivals = routing_.first_arrival_[source];
    std::int32_t seat_there = tallies_.first_seat_there[source];
    for_each_choice(source, [&](const Choice& choice) {
      const auto take = [&](std::int32_t& next) { return (next += choice.new_rows) - 1; };
      const std::int32_t row = take(next_row(choice));
      if (own)
        routing_.departures_[choice.index] = {choice.rank, row,
                                              take(tallies_.next_seat[choice.rank])};
      // The storage has room for every choice. One that goes elsewhere is overwritten by the next.
      const std::int32_t seat_or_none = (seat_there + 1) * choice.new_rows - 1;
      routing_.arrivals_[arrivals] = {choice.index, choice.expert, row, seat_or_none};
      const int arrives = choice.rank == routing_.rank ? 1 : 0;
      arrivals += arrives;
      seat_there += arrives * choice.new_rows;
    });
    routing_.first_arrival_[source + 1] = arrivals;
  }

  const Routing& routing_;
  const Geometry& geometry_;
  const int bins_ = geometry_.bins();
  std::span<const Slots> slots_;
  Tallies& tallies_;
};

std::size_t Routing::fixed_bytes(const Geometry& geometry, int tokens) {
  return header_offset(geometry) + sizeof(Header) +
         2 * sizeof(std::int32_t) * (geometry.ranks + 1) +
         sizeof(Departure) * tokens * geometry.top_k;
}

std::size_t Routing::most_bytes(const Geometry& geometry, int tokens) {
  const int all_tokens = (geometry.ranks - 1) * geometry.max_tokens + tokens;
  return fixed_bytes(geometry, tokens) + sizeof(Arrival) * all_tokens * geometry.top_k;
}

Routing::Routing(const Geometry& shape, int own_rank, const RoutePlan& route)
    : geometry(shape),
      rank(own_rank),
      tokens(route.tokens),
      counts(reinterpret_cast<std::int32_t*>(route.storage)),
      offsets(counts + geometry.bins()),
      header_(reinterpret_cast<Header*>(route.storage + header_offset(geometry))),
      first_arrival_(reinterpret_cast<std::int32_t*>(header_ + 1)),
      first_seat_(first_arrival_ + geometry.ranks + 1),
      departures_(reinterpret_cast<Departure*>(first_seat_ + geometry.ranks + 1)),
      arrivals_(reinterpret_cast<Arrival*>(route.storage + fixed_bytes(geometry, tokens))) {}

void Routing::resolve(std::span<const Slots> slots, std::uint32_t router, std::uint64_t call,
                      Tallies& tallies) const {
  *header_ = {call, router, rank, tokens, Resolver(*this, slots, tallies).run()};
}

Mistake Routing::check(std::uint32_t router) const {
  if (header_->router == router && header_->rank == rank && header_->tokens == tokens) return {};
  return {Cause::bad_route, {static_cast<std::uint64_t>(tokens)}};
}

Mistake Routing::check_room(std::size_t capacity) const {
  return rows() <= capacity ? Mistake() : Mistake{Cause::too_many_rows, {rows(), capacity}};
}

std::size_t Routing::used_bytes() const {
  return fixed_bytes(geometry, tokens) + sizeof(Arrival) * first_arrival_[geometry.ranks];
}

}  // namespace symmem::experts
