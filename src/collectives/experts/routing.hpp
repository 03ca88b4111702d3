// A route as the CPU resolves and stores it, for the forms of the host and of several islands.
//
// A *choice* is an index into one rank's expert ids. Each rank learns the slots of all ranks'
// choices, and from them lists the choices that arrive here, and the rows that its own become.
// The rows that other ranks send back in a combine have *seats*, which are numbered by the rank
// that sends them, and then by choice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <symmem/device/detail/cause.hpp>

#include "collectives/experts/plan.hpp"

namespace symmem::experts {

/// What a rank finds wrong with its part of a call.
struct Mistake {
  detail::Cause cause = detail::Cause::none;
  std::uint64_t evidence[2] = {};

  explicit operator bool() const { return cause != detail::Cause::none; }
};

using Slots = std::span<const std::int32_t>;

/// Gives each choice of `rank` its slot, or -1.
Mistake find_slots(const Geometry& geometry, Map map, int rank, const RoutePlan& route,
                   std::int32_t* slots);

/// A choice of one of this rank's experts.
struct Arrival {
  std::int32_t choice;
  std::int32_t expert;  // A local one.
  std::int32_t row;
  std::int32_t seat;  // At its source. -1 if it shares its row with an earlier choice.
};

/// One of this rank's choices. Those that share a row share its seat.
struct Departure {
  std::int32_t rank;  // -1 for no expert.
  std::int32_t row;
  std::int32_t seat;  // Meaningless if the row is this rank's.
};

/// The working memory of `Routing::resolve`, which therefore cannot fail.
struct Tallies {
  explicit Tallies(const Geometry& geometry);

  std::vector<std::int32_t> next_row;
  std::vector<int> last_token;                 // That went to each rank.
  std::vector<std::int32_t> next_seat;         // For each rank's rows, at one source.
  std::vector<std::int32_t> first_seat_there;  // For this rank's rows, at each source.
};

/// A view of a route's storage, in the host's memory.
class Routing {
 public:
  struct Header {
    std::uint64_t call;  // That resolved it.
    std::uint32_t router;
    std::int32_t rank;
    std::int32_t tokens;
    std::int32_t most_seats;  // That any rank has.
  };

  /// The bytes before the arrivals, and with the most that there can be.
  static std::size_t fixed_bytes(const Geometry& geometry, int tokens);
  static std::size_t most_bytes(const Geometry& geometry, int tokens);

  Routing(const Geometry& shape, int own_rank, const RoutePlan& route);

  /// Fills the storage. `slots` has each rank's.
  void resolve(std::span<const Slots> slots, std::uint32_t router, std::uint64_t call,
               Tallies& tallies) const;

  /// Whether the storage holds a route of this router's. It reads only `fixed_bytes`.
  [[nodiscard]] Mistake check(std::uint32_t router) const;
  [[nodiscard]] Mistake check_room(std::size_t capacity) const;

  [[nodiscard]] const Header& header() const { return *header_; }
  [[nodiscard]] std::size_t used_bytes() const;

  /// With the padding.
  [[nodiscard]] std::size_t rows() const { return offsets[geometry.bins()]; }

  /// In the order of their choices.
  [[nodiscard]] std::span<const Arrival> arrivals(int source) const {
    return {arrivals_ + first_arrival_[source], arrivals_ + first_arrival_[source + 1]};
  }

  /// One for each choice of `token`.
  [[nodiscard]] std::span<const Departure> departures(int token) const {
    const auto top_k = static_cast<std::size_t>(geometry.top_k);
    return {departures_ + token * top_k, top_k};
  }

  /// Of the rows that `peer` sends back. For `geometry.ranks` it is the number of all seats.
  [[nodiscard]] std::size_t first_seat(int peer) const { return first_seat_[peer]; }

  const Geometry& geometry;
  const int rank;
  const int tokens;
  std::int32_t* const counts;
  std::int32_t* const offsets;

 private:
  class Resolver;

  Header* header_;
  std::int32_t* first_arrival_;
  std::int32_t* first_seat_;
  Departure* departures_;
  Arrival* arrivals_;
};

}  // namespace symmem::experts
