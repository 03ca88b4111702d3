// A router across islands. The CPU does the work, with the host's routing and loops, and every
// message goes straight to the network. A GPU's operands are copied to the host and back.
//
// Ranks first swap notices, since a fault does not cross to other islands, and then the slots of a
// new route. After that each knows the size of every message. A send only compares the calls.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "backend/incident.hpp"
#include "collectives/experts/expert_map.hpp"
#include "collectives/experts/form.hpp"
#include "collectives/experts/host_workspace.hpp"
#include "collectives/experts/local_rows.hpp"
#include "runtime/islands/engine.hpp"

namespace symmem::experts {
namespace {

/// One call, from the notices on.
class Crossing {
 public:
  /// Settles the route, for outputs of `capacity` rows.
  Crossing(const islands::Engine& engine, const Geometry& geometry, Map map,
           const backend::Call& call, const RoutePlan& route, std::size_t capacity)
      : engine_(engine),
        geometry_(geometry),
        call_(call),
        workspace_(engine.resources(), call),
        route_{workspace_.mirror(route.storage, Routing::most_bytes(geometry, route.tokens)),
               route.tokens, route.resolves, route.wide_ids, nullptr},
        routing_(geometry, rank_, route_) {
    if (route.resolves) {
      resolve(map, route);
      swap_notices({.mistake = routing_.check_room(capacity)});
      workspace_.copy(route.storage, route_.storage, routing_.used_bytes());
      return;
    }
    workspace_.copy(route_.storage, route.storage, Routing::fixed_bytes(geometry, route.tokens));
    const Mistake bad = routing_.check(call.signature.tag);
    swap_notices({bad ? bad : routing_.check_room(capacity), routing_.header().call});
    workspace_.copy(route_.storage, route.storage, routing_.used_bytes());
  }

  void dispatch(const host::Loops& loops, const std::byte* input, std::byte* output,
                Dispatch plan) {
    const Tokens own = own_tokens(loops, input, plan);
    std::vector<Tokens> arrived(geometry_.ranks, own);
    islands::Batch batch;
    for (int peer = 0; peer < geometry_.ranks; ++peer) {
      if (peer == rank_) continue;
      const Parcel sent = pack(own, plan, peer);
      const Parcel received = make_parcel(plan, tokens_from(peer));
      batch.send(sent.weights, sent.bytes, peer);
      batch.receive(received.weights, received.bytes, peer);
      arrived[peer] = {received.rows, received.scales, received.weights, /*packed=*/true};
    }
    workspace_.exchange(batch);

    const std::size_t rows = routing_.rows();
    output = workspace_.output(output, rows * plan.row_bytes);
    plan.row_scales = workspace_.output(plan.row_scales, rows * plan.scale_bytes);
    plan.row_weights = workspace_.output(plan.row_weights, rows * labels_of_a_row());
    plan.row_experts = workspace_.output(plan.row_experts, rows * labels_of_a_row());
    for (int source = 0; source < geometry_.ranks; ++source) {
      deliver(loops, routing_, plan, output, source, arrived[source]);
    }
    clear_padding(routing_, plan, output);
    workspace_.finish();
  }

  void combine(const host::Loops& loops, const std::byte* input, std::byte* output, Combine plan) {
    input = workspace_.input(input, routing_.rows() * plan.row_bytes);
    plan.weights = workspace_.input(plan.weights, choices());
    plan.row_values = workspace_.input(plan.row_values, routing_.rows() * labels_of_a_row());
    plan.values = workspace_.output(plan.values, choices());
    output = workspace_.output(output, routing_.tokens * plan.row_bytes);

    islands::Batch batch;
    const std::byte* seats = return_rows(batch, input, plan);
    std::vector<float*> values;
    if (plan.has_values) values = return_values(batch, plan);
    workspace_.exchange(batch);

    std::vector<const std::byte*> whole(geometry_.ranks);
    whole[rank_] = input;
    sum(loops.weighted_sum(call_.signature.type), routing_, plan, {whole, seats},
        {0, plan.row_bytes}, output);
    if (plan.has_values) {
      collect_values(routing_, plan, [&](int, int rank) { return *values[rank]++; });
    }
    workspace_.finish();
  }

 private:
  struct Notice {
    Mistake mistake;
    std::uint64_t route = 0;  // The call that resolved it.
    std::size_t choices = 0;
  };

  /// The tokens that one rank sends another, as one message.
  struct Parcel {
    float* weights;
    std::byte* scales;
    std::byte* rows;
    std::size_t bytes;
  };

  [[nodiscard]] std::size_t choices() const {
    return static_cast<std::size_t>(routing_.tokens) * geometry_.top_k;
  }
  [[nodiscard]] std::size_t labels_of_a_row() const { return geometry_.flat ? geometry_.top_k : 1; }

  [[nodiscard]] bootstrap::Fault fault_of(const Mistake& mistake, int peer) const {
    return to_fault(backend::Incident{.cause = mistake.cause,
                                      .signature = call_.signature,
                                      .call = engine_.call_number(),
                                      .peer = peer,
                                      .evidence = {mistake.evidence[0], mistake.evidence[1]}},
                    engine_.relay().names());
  }

  /// Fails on all ranks if any has made a mistake, or has another route.
  std::span<const Notice> swap_notices(const Notice& own) {
    const std::span all(workspace_.take<Notice>(geometry_.ranks), geometry_.ranks);
    all[rank_] = own;
    islands::Batch batch;
    for (int peer = 0; peer < geometry_.ranks; ++peer) {
      if (peer == rank_) continue;
      batch.send(&all[rank_], sizeof(Notice), peer);
      batch.receive(&all[peer], sizeof(Notice), peer);
    }
    workspace_.exchange(batch);

    if (own.mistake) engine_.relay().fail(fault_of(own.mistake, -1));
    report_mistake(all);
    for (int peer = 0; peer < geometry_.ranks; ++peer) {
      if (all[peer].route == own.route) continue;
      engine_.relay().fail(
          fault_of({backend::Cause::route_mismatch, {own.route, all[peer].route}}, peer));
    }
    return all;
  }

  void report_mistake(std::span<const Notice> all) const {
    const islands::Resources& resources = engine_.resources();
    for (const int neighbour : resources.map.members(resources.map.home())) {
      if (!all[neighbour].mistake) continue;
      // That rank must be the first to fail the island, or it would not hear of its own mistake.
      resources.island.barrier(islands::on_island<BarrierOptions>(call_));
      resources.link.drain(call_);
    }
    for (int peer = 0; peer < geometry_.ranks; ++peer) {
      if (!all[peer].mistake) continue;
      const std::string report = fault_of(all[peer].mistake, -1).message;
      engine_.relay().fail(
          {ErrorCode::aborted, concat(engine_.relay().names()(peer), " reports: ", report), peer});
    }
  }

  void resolve(Map map, const RoutePlan& route) {
    route_.ids = workspace_.input(
        route.ids, choices() * (route.wide_ids ? sizeof(std::int64_t) : sizeof(std::int32_t)));
    map = map_at(geometry_, workspace_.input(map.first, map_bytes(geometry_) / sizeof(*map.first)));
    auto* own = workspace_.take<std::int32_t>(choices());
    const std::span notices =
        swap_notices({find_slots(geometry_, map, rank_, route_, own), 0, choices()});

    std::vector<Slots> slots(geometry_.ranks, {own, choices()});
    islands::Batch batch;
    for (int peer = 0; peer < geometry_.ranks; ++peer) {
      if (peer == rank_) continue;
      auto* theirs = workspace_.take<std::int32_t>(notices[peer].choices);
      slots[peer] = {theirs, notices[peer].choices};
      batch.send(own, slots[rank_].size_bytes(), peer);
      batch.receive(theirs, slots[peer].size_bytes(), peer);
    }
    workspace_.exchange(batch);
    Tallies tallies(geometry_);
    routing_.resolve(slots, call_.signature.tag, engine_.call_number(), tallies);
  }

  Tokens own_tokens(const host::Loops& loops, const std::byte* input, const Dispatch& plan) {
    const plan::Signature& signature = call_.signature;
    const auto count = static_cast<std::size_t>(routing_.tokens);
    const Tokens given{workspace_.input(input, count * signature.count * size_of(signature.type)),
                       workspace_.input(plan.scales, count * plan.scale_bytes),
                       workspace_.input(plan.weights, choices())};
    if (plan.quantization == Quantization::none) return given;
    std::byte* rows = workspace_.take(count * plan.row_bytes);
    std::byte* scales = workspace_.take(count * plan.scale_bytes);
    quantize(loops, signature, plan, given.rows, routing_.tokens, rows, scales);
    return {rows, scales, given.weights};
  }

  Parcel make_parcel(const Dispatch& plan, std::size_t tokens) {
    const std::size_t weights = plan.weighted ? tokens * geometry_.top_k * sizeof(float) : 0;
    const std::size_t scales = tokens * plan.scale_bytes;
    const std::size_t bytes = weights + scales + tokens * plan.row_bytes;
    std::byte* memory = workspace_.take(bytes);
    return {reinterpret_cast<float*>(memory), memory + weights, memory + weights + scales, bytes};
  }

  Parcel pack(const Tokens& own, const Dispatch& plan, int peer) {
    std::vector<std::size_t> tokens;
    for (int token = 0; token < routing_.tokens; ++token) {
      if (std::ranges::count(routing_.departures(token), peer, &Departure::rank) == 0) continue;
      tokens.push_back(token);
    }
    const Parcel parcel = make_parcel(plan, tokens.size());
    const auto gather = [&](auto* to, const auto* from, std::size_t length) {
      for (const std::size_t token : tokens) to = std::copy_n(from + token * length, length, to);
    };
    gather(parcel.weights, own.weights, plan.weighted ? geometry_.top_k : 0);
    gather(parcel.scales, own.scales, plan.scale_bytes);
    gather(parcel.rows, own.rows, plan.row_bytes);
    return parcel;
  }

  [[nodiscard]] std::size_t tokens_from(int source) const {
    std::size_t tokens = 0;
    for (int last = -1; const Arrival& arrival : routing_.arrivals(source)) {
      const int token = arrival.choice / geometry_.top_k;
      if (std::exchange(last, token) != token) ++tokens;
    }
    return tokens;
  }

  /// Returns the seats.
  const std::byte* return_rows(islands::Batch& batch, const std::byte* rows, const Combine& plan) {
    const std::size_t bytes = plan.row_bytes;
    std::byte* seats = workspace_.take(routing_.first_seat(geometry_.ranks) * bytes);
    for (int peer = 0; peer < geometry_.ranks; ++peer) {
      if (peer == rank_) continue;
      const std::span arrivals = routing_.arrivals(peer);
      std::byte* const sent = workspace_.take(arrivals.size() * bytes);
      std::byte* end = sent;
      for (const Arrival& arrival : arrivals) {
        if (arrival.seat >= 0) end = std::copy_n(rows + arrival.row * bytes, bytes, end);
      }
      const std::size_t first = routing_.first_seat(peer);
      batch.send(sent, end - sent, peer);
      batch.receive(seats + first * bytes, (routing_.first_seat(peer + 1) - first) * bytes, peer);
    }
    return seats;
  }

  /// Returns where each rank's values arrive, in the order of their choices.
  std::vector<float*> return_values(islands::Batch& batch, const Combine& plan) {
    std::vector<std::size_t> expected(geometry_.ranks);
    for (int token = 0; token < routing_.tokens; ++token) {
      for (const Departure& departure : routing_.departures(token)) {
        if (departure.rank >= 0) ++expected[departure.rank];
      }
    }
    std::vector<float*> values;
    for (int peer = 0; peer < geometry_.ranks; ++peer) {
      const std::span arrivals = routing_.arrivals(peer);
      auto* sent = workspace_.take<float>(arrivals.size());
      std::ranges::transform(arrivals, sent, [&](const Arrival& arrival) {
        return value_of(geometry_, plan, arrival);
      });
      values.push_back(peer == rank_ ? sent : workspace_.take<float>(expected[peer]));
      if (peer == rank_) continue;
      batch.send(sent, arrivals.size() * sizeof(float), peer);
      batch.receive(values.back(), expected[peer] * sizeof(float), peer);
    }
    return values;
  }

  const islands::Engine& engine_;
  const Geometry& geometry_;
  const backend::Call& call_;
  const int rank_ = engine_.resources().map.rank();
  HostWorkspace workspace_;
  RoutePlan route_;  // In the host's memory.
  Routing routing_;
};

class IslandsTransport final : public Transport {
 public:
  IslandsTransport(islands::Engine& engine, const Geometry& geometry, Map map)
      : engine_(engine),
        loops_(
            *host::select_instruction_set(runtime::Group::of(engine.resources().island).settings())
                 .loops),
        geometry_(geometry),
        map_(map) {}

  void resolve(const backend::Call& call, const RoutePlan& route) override {
    engine_.run_collective(call, [&] { static_cast<void>(cross(call, route, SIZE_MAX)); });
  }

  void dispatch(const backend::Collective& call, const RoutePlan& route, const Dispatch& plan,
                Part part) override {
    engine_.run_collective(call, [&] {
      if (part == Part::send) return;
      cross(call, route, plan.capacity).dispatch(loops_, call.input.data, call.output.data, plan);
    });
  }

  void combine(const backend::Collective& call, const RoutePlan& route, const Combine& plan,
               Part part) override {
    engine_.run_collective(call, [&] {
      if (part == Part::send) return;
      cross(call, route, plan.capacity).combine(loops_, call.input.data, call.output.data, plan);
    });
  }

 private:
  [[nodiscard]] Crossing cross(const backend::Call& call, const RoutePlan& route,
                               std::size_t capacity) const {
    return {engine_, geometry_, map_, call, route, capacity};
  }

  islands::Engine& engine_;
  const host::Loops& loops_;
  Geometry geometry_;
  Map map_;
};

class IslandsForm final : public Form {
 public:
  explicit IslandsForm(islands::Engine& engine) : engine_(engine) {}

  [[nodiscard]] std::size_t transport_bytes(const Geometry& /*geometry*/) const override {
    return 0;
  }
  [[nodiscard]] std::size_t route_bytes(const Geometry& geometry, int tokens) const override {
    return Routing::most_bytes(geometry, tokens);
  }
  std::unique_ptr<Transport> open(const Geometry& geometry, const runtime::Buffer& /*scratch*/,
                                  Map map) override {
    return std::make_unique<IslandsTransport>(engine_, geometry, map);
  }

 private:
  islands::Engine& engine_;
};

}  // namespace

const backend::Recipe<islands::Engine> kIslandsRecipe =
    backend::Recipe<islands::Engine>::of<IslandsForm>();

}  // namespace symmem::experts
