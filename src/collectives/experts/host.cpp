// A router on the host. Each rank has a board, which its peers can read and write.
//
//     dispatch   post the slots, tokens, scales and weights on the own board
//                step
//                resolve, and copy the rows from the sources' boards
//                step
//
//     combine    copy each row to its seat, on the board of its token's rank
//                step
//                sum
//                step
//
// If all ranks' rows lie in one buffer, a dispatch posts no tokens: between the steps each rank
// stores its own to their rows. Otherwise, if all ranks' inputs lie in one buffer, peers read them
// in place and not from a board. If the seats have no room for whole rows, a combine is repeated
// for ranges of their columns. A send is what comes before the first step, so it never waits. The
// last step frees the boards, publishes the stores to peers' rows, and tells all ranks of a mistake
// that one has found.
#include <algorithm>
#include <array>
#include <bitset>
#include <cstring>
#include <utility>
#include <vector>

#include <symmem/limits.hpp>

#include "backend/host/engine.hpp"
#include "collectives/experts/form.hpp"
#include "collectives/experts/local_rows.hpp"
#include "collectives/experts/routing.hpp"

namespace symmem::experts {
namespace {

using host::kCacheLine;

/// One rank's scratch.
struct Board {
  struct alignas(kCacheLine) Notice {
    std::uint64_t route;  // The call that resolved it, or 0 if this one does.
    std::size_t choices;
    std::size_t capacity;  // Of a dispatch's rows.
  };

  static std::size_t table_bytes(const Geometry& geometry) {
    return round_up(sizeof(float) * geometry.max_tokens * geometry.top_k, kCacheLine);
  }

  /// Holds all tokens, with their scales on lines of their own; or a column of any seats.
  static std::size_t data_bytes(const Geometry& geometry) {
    const std::size_t seats = smaller(geometry.ranks, geometry.top_k) * geometry.row_bytes;
    const std::size_t column = geometry.ranks > 1 ? sizeof(float) * geometry.top_k : 0;
    return geometry.max_tokens * std::max({geometry.token_bytes, seats, column}) + kCacheLine;
  }

  static std::size_t bytes(const Geometry& geometry) {
    return sizeof(Notice) + 2 * table_bytes(geometry) + data_bytes(geometry);
  }

  Board(const Geometry& geometry, std::byte* memory)
      : notice(reinterpret_cast<Notice*>(memory)),
        slots(reinterpret_cast<std::int32_t*>(notice + 1)),
        weights(reinterpret_cast<float*>(memory + sizeof(Notice) + table_bytes(geometry))),
        data(memory + sizeof(Notice) + 2 * table_bytes(geometry)) {}

  Notice* notice;
  std::int32_t* slots;
  float* weights;  // Or the values of a combine.
  std::byte* data;
};

class HostTransport final : public Transport {
 public:
  HostTransport(host::Engine& engine, const Geometry& geometry, const runtime::Buffer& scratch,
                Map map)
      : lockstep_(engine.lockstep()), loops_(engine.loops()), geometry_(geometry), map_(map) {
    for (std::byte* memory : scratch.copies()) boards_.emplace_back(geometry, memory);
  }

  void resolve(const backend::Call& call, const RoutePlan& route) override {
    const host::Lockstep::Turn turn(lockstep_, call);
    const Routing routing(geometry_, rank_, route);
    post_route(call, route, routing);
    lockstep_.step();
    settle_route(call, route, routing);
    lockstep_.step();
  }

  void dispatch(const backend::Collective& call, const RoutePlan& route, const Dispatch& plan,
                Part part) override {
    const host::Lockstep::Turn turn(lockstep_, call);
    const Routing routing(geometry_, rank_, route);
    const bool quantizes = plan.quantization != Quantization::none;
    const auto stage = [&] { post_tokens(call, route, routing, plan); };
    if (part != Part::receive) {
      post_route(call, route, routing);
      post_labels(routing, plan);
      own().notice->capacity = plan.capacity;
      staged_ = quantizes || (call.input.buffer == 0 && call.output.buffer == 0);
      if (staged_) stage();
    }
    if (part == Part::send) return;

    const host::Access access = open(call, route, routing, {&call.input, &call.output}, stage);
    refuse(routing.check_room(plan.capacity));
    if (access.outputs != nullptr) push_tokens(call, routing, plan, access.outputs);
    for (int distance = 0; distance < geometry_.ranks; ++distance) {
      const int source = lockstep_.neighbour(distance);
      const Board& board = boards_[source];
      const std::byte* rows = posted_rows(board, plan);
      if (access.inputs != nullptr) rows = access.inputs[source];
      if (source == rank_ && !quantizes) rows = call.input.data;
      if (access.outputs != nullptr) rows = nullptr;
      deliver(loops_, routing, plan, call.output.data, source, {rows, board.data, board.weights});
    }
    clear_padding(routing, plan, call.output.data);
    lockstep_.step();
  }

  void combine(const backend::Collective& call, const RoutePlan& route, const Combine& plan,
               Part part) override {
    const host::Lockstep::Turn turn(lockstep_, call);
    const Routing routing(geometry_, rank_, route);
    const std::size_t width = seat_bytes(call, routing, plan);
    Range columns{0, width};
    const auto stage = [&] { seat_rows(call, routing, plan, columns); };
    if (part != Part::receive) {
      post_route(call, route, routing);
      refuse(routing.check_room(plan.capacity));
      if (plan.has_values) post_values(routing, plan);
      staged_ = call.input.buffer == 0;
      if (staged_) stage();
    }
    if (part == Part::send) return;

    std::array<const std::byte*, kMaxHostRanks> whole{};
    if (std::byte* const* inputs = open(call, route, routing, {&call.input}, stage).inputs) {
      std::copy_n(inputs, geometry_.ranks, whole.begin());
      columns.bytes = plan.row_bytes;
    }
    whole[rank_] = call.input.data;
    if (plan.has_values) {
      collect_values(routing, plan, [&](int choice, int) { return own().weights[choice]; });
    }
    while (true) {
      sum(loops_.weighted_sum(call.signature.type), routing, plan, {whole, own().data}, columns,
          call.output.data);
      lockstep_.step();
      columns = Range{0, plan.row_bytes}.part(columns.offset + columns.bytes, width);
      if (columns.bytes == 0) return;
      stage();
      lockstep_.step();
    }
  }

 private:
  [[nodiscard]] const Board& own() const { return boards_[rank_]; }

  void refuse(const Mistake& mistake) const {
    if (mistake) lockstep_.give_up(mistake.cause, -1, mistake.evidence[0], mistake.evidence[1]);
  }

  void post_route(const backend::Call& call, const RoutePlan& route, const Routing& routing) const {
    refuse(route.resolves ? find_slots(geometry_, map_, rank_, route, own().slots)
                          : routing.check(call.signature.tag));
    own().notice->route = route.resolves ? 0 : routing.header().call;
    own().notice->choices = static_cast<std::size_t>(route.tokens) * geometry_.top_k;
  }

  /// Resolves the route, or else checks that it is the peers' too.
  void settle_route(const backend::Call& call, const RoutePlan& route, const Routing& routing) {
    std::array<Slots, kMaxHostRanks> slots;
    for (int peer = 0; peer < geometry_.ranks; ++peer) {
      const Board::Notice notice = *boards_[peer].notice;
      if (notice.route != own().notice->route) {
        lockstep_.give_up(backend::Cause::route_mismatch, peer, own().notice->route, notice.route);
      }
      slots[peer] = {boards_[peer].slots, notice.choices};
    }
    if (!route.resolves) return;
    routing.resolve(slots, call.signature.tag, lockstep_.call_number(), tallies_);
  }

  /// The first step. If no operand of `in_place` is reached, all ranks have staged their inputs.
  template <class Stage>
  [[nodiscard]] host::Access open(const backend::Call& call, const RoutePlan& route,
                                  const Routing& routing, const host::Offer& in_place,
                                  const Stage& stage) {
    const host::Access access = lockstep_.open(staged_ ? host::Offer{.staged = true} : in_place);
    settle_route(call, route, routing);
    if (access.inputs == nullptr && access.outputs == nullptr && !access.staged) {
      if (!staged_) stage();
      lockstep_.step();
    }
    return access;
  }

  [[nodiscard]] std::byte* posted_rows(const Board& board, const Dispatch& plan) const {
    return board.data + round_up(geometry_.max_tokens * plan.scale_bytes, kCacheLine);
  }

  void post_labels(const Routing& routing, const Dispatch& plan) const {
    if (plan.weighted) std::copy_n(plan.weights, own().notice->choices, own().weights);
    if (plan.scales != nullptr) {
      std::memcpy(own().data, plan.scales, routing.tokens * plan.scale_bytes);
    }
  }

  void post_tokens(const backend::Collective& call, const RoutePlan& route, const Routing& routing,
                   const Dispatch& plan) const {
    std::byte* rows = posted_rows(own(), plan);
    if (plan.quantization != Quantization::none) {
      quantize(loops_, call.signature, plan, call.input.data, route.tokens, rows, own().data);
      return;
    }
    for (int token = 0; token < route.tokens; ++token) {
      const std::size_t offset = token * plan.row_bytes;
      if (!leaves(route, routing, token)) continue;
      std::memcpy(rows + offset, call.input.data + offset, plan.row_bytes);
    }
  }

  /// Whether `token` has an expert on another rank.
  [[nodiscard]] bool leaves(const RoutePlan& route, const Routing& routing, int token) const {
    for (int choice = 0; choice < geometry_.top_k; ++choice) {
      const int slot = own().slots[token * geometry_.top_k + choice];
      const int rank = route.resolves ? (slot < 0 ? -1 : slot / geometry_.local_experts)
                                      : routing.departures(token)[choice].rank;
      if (rank >= 0 && rank != rank_) return true;
    }
    return false;
  }

  /// A peer that has too few rows fails the call itself, but perhaps only after these stores.
  void push_tokens(const backend::Collective& call, const Routing& routing, const Dispatch& plan,
                   std::byte* const* outputs) const {
    constexpr std::size_t kPiece = 256 * kKiB;  // Of a row.
    const host::Waiter::Writing writing(lockstep_.waiter());
    for (int token = 0; token < routing.tokens; ++token) {
      TokenCopies copies;
      std::bitset<kMaxHostRanks> reached;
      for (const auto& [rank, row, seat] : routing.departures(token)) {
        if (rank < 0 || reached[rank]) continue;
        reached[rank] = geometry_.flat;
        if (std::cmp_less(row, boards_[rank].notice->capacity)) {
          copies.add(outputs[rank] + row * plan.row_bytes);
        }
      }
      for (std::size_t done = 0; done < plan.row_bytes; done += kPiece) {
        lockstep_.waiter().require_healthy();
        copies.fill(loops_, call.input.data + token * plan.row_bytes,
                    Range{0, plan.row_bytes}.part(done, kPiece));
      }
    }
  }

  /// How much of a row fits a seat, in whole lines if that is a line or more.
  [[nodiscard]] std::size_t seat_bytes(const backend::Call& call, const Routing& routing,
                                       const Combine& plan) const {
    const std::size_t room = Board::data_bytes(geometry_) / larger(routing.header().most_seats, 1);
    if (room >= plan.row_bytes) return plan.row_bytes;
    return round_down(room, room >= kCacheLine ? kCacheLine : size_of(call.signature.type));
  }

  void post_values(const Routing& routing, const Combine& plan) const {
    for (int source = 0; source < geometry_.ranks; ++source) {
      for (const Arrival& arrival : routing.arrivals(source)) {
        boards_[source].weights[arrival.choice] = value_of(geometry_, plan, arrival);
      }
    }
  }

  void seat_rows(const backend::Collective& call, const Routing& routing, const Combine& plan,
                 Range columns) const {
    for (int distance = 1; distance < geometry_.ranks; ++distance) {
      const int source = lockstep_.neighbour(distance);
      for (const Arrival& arrival : routing.arrivals(source)) {
        if (arrival.seat < 0) continue;
        std::memcpy(boards_[source].data + arrival.seat * columns.bytes,
                    call.input.data + arrival.row * plan.row_bytes + columns.offset, columns.bytes);
      }
    }
  }

  host::Lockstep& lockstep_;
  const host::Loops& loops_;
  Geometry geometry_;
  Map map_;
  int rank_ = lockstep_.rank();
  std::vector<Board> boards_;
  Tallies tallies_{geometry_};  // No allocation may fail while peers store to this rank's rows.
  bool staged_ = false;         // The send of this transfer has put its input on the boards.
};

class HostForm final : public Form {
 public:
  explicit HostForm(host::Engine& engine) : engine_(engine) {}

  [[nodiscard]] std::size_t transport_bytes(const Geometry& geometry) const override {
    return Board::bytes(geometry);
  }
  [[nodiscard]] std::size_t route_bytes(const Geometry& geometry, int tokens) const override {
    return Routing::most_bytes(geometry, tokens);
  }
  std::unique_ptr<Transport> open(const Geometry& geometry, const runtime::Buffer& scratch,
                                  Map map) override {
    return std::make_unique<HostTransport>(engine_, geometry, scratch, map);
  }

 private:
  host::Engine& engine_;
};

}  // namespace

const backend::Recipe<host::Engine> kHostRecipe = backend::Recipe<host::Engine>::of<HostForm>();

}  // namespace symmem::experts
