#include "runtime/islands/engine.hpp"

#include <limits>

#include "base/fail.hpp"
#include "runtime/group.hpp"

namespace symmem::islands {
namespace {

using backend::Call;
using backend::Collective;
using plan::Operation;

/// Between two islands a one-shot moves no more than a two-shot. Among more, it is worth its extra
/// bytes while those take less than a crossing.
plan::Thresholds thresholds_between(const plan::IslandMap& map) {
  const std::size_t limit = map.islands() == 2
                                ? std::numeric_limits<std::size_t>::max()
                                : 32 * kKiB * map.smallest() / map.remote_islands().size();
  return {.one_shot = limit, .one_shot_norm = limit, .one_shot_packets = 0, .sliced_packets = 0};
}

Context make_context(const plan::IslandMap& map, Group& island, Link& link) {
  std::byte* scratch = link.scratch();
  const runtime::Group& group = runtime::Group::of(island);
  return {.map = map,
          .island = island,
          .link = link,
          .device = group.device(),
          .local = group.device().load_local_work(group.settings()),
          .slice = scratch,
          .pack = scratch + kSliceBytes,
          .inbox = scratch + kSliceBytes + kPackBytes};
}

int root_of(const Call& call) { return static_cast<int>(call.signature.detail); }

}  // namespace

Engine::Engine(const plan::IslandMap& map, Group& island, Link& link, Relay& relay)
    : inner_(runtime::Group::of(island).engine()),
      relay_(relay),
      context_(make_context(map, island, link)),
      agreement_(context_, inner_, relay),
      thresholds_(thresholds_between(map)) {}

template <class Body>
void Engine::guard(const Call& call, std::uint64_t number, const Body& body) {
  const auto name = [&] {
    return concat(number != 0 ? concat("call ", number, ", ") : "", describe(call.signature));
  };
  relay_.guard(name, body);
}

template <class Body>
void Engine::collective(const Call& call, const Body& body) {
  guard(call, call.signature == plan::kSetUp ? 0 : ++calls_, [&] {
    require(!busy_.exchange(true), "it overlaps another collective of this group");
    if (call.signature.algorithm >= Algorithm::multicast) {
      fail(ErrorCode::unsupported, "a group of several islands has no such algorithm");
    }
    require_no_capture(call);
    relay_.set_collective(call.signature);
    agreement_.reach(call);
    body();
    context_.link.drain(call);  // The next call may be on another stream, and needs the scratch.
    relay_.set_collective(std::nullopt);
    busy_ = false;
  });
}

void Engine::require_no_capture(const Call& call) const {
  if (!context_.device.is_capturing(call.stream)) return;
  fail(ErrorCode::unsupported, "a call that crosses the network cannot be captured in a graph");
}

void Engine::barrier(const Call& call) {
  collective(call, [] {});
}

void Engine::reduce(const Collective& call, const plan::Reduction& reduction) {
  const std::size_t bytes = reduction.slices.total;
  collective(call, [&] {
    switch (call.signature.operation) {
      case Operation::all_reduce: all_reduce(context_, call, bytes); break;
      case Operation::reduce: islands::reduce(context_, call, bytes, root_of(call)); break;
      case Operation::broadcast: broadcast(context_, call, bytes, root_of(call)); break;
      default: reduce_scatter(context_, call, reduction.slices, reduction.rows); break;
    }
  });
}

void Engine::exchange(const Collective& call, const plan::Exchange& exchange) {
  const plan::Partition& places = exchange.places;
  collective(call, [&] {
    switch (call.signature.operation) {
      case Operation::all_gather: all_gather(context_, call, places); break;
      case Operation::broadcast: broadcast(context_, call, places.total, root_of(call)); break;
      case Operation::all_to_all: all_to_all(context_, call, places); break;
      default: exchange_directly(context_, call, exchange); break;
    }
  });
}

void Engine::exchange_uneven(const Collective& call, const backend::UnevenExchange& exchange) {
  collective(call, [&] { all_to_all_uneven(context_, call, exchange); });
}

void Engine::reduce_and_normalize(const Collective& call, const backend::Norm& norm) {
  collective(call, [&] { islands::reduce_and_normalize(context_, call, norm); });
}

void Engine::channel_barrier(const Call& /*call*/, int /*channel*/) {
  fail(ErrorCode::unsupported, "channels do not reach other islands; leave the channel out");
}

void Engine::put_signal(const Call& call, int peer, int channel) {
  const int place = context_.map.place_of_neighbour(peer);
  guard(call, 0, [&] { inner_.put_signal(call, place, channel); });
}

void Engine::wait_signal(const Call& call, int peer, int channel) {
  const int place = context_.map.place_of_neighbour(peer);
  guard(call, 0, [&] { inner_.wait_signal(call, place, channel); });
}

void Engine::transfer(const Call& call, std::span<const backend::Message> sends,
                      std::span<const backend::Message> receives) {
  require_no_capture(call);
  guard(call, 0, [&] { islands::transfer(context_, call, sends, receives); });
}

}  // namespace symmem::islands
