#include "runtime/islands/engine.hpp"

#include <limits>

#include "base/fail.hpp"
#include "runtime/group.hpp"

namespace symmem::islands {
namespace {

using backend::Call;

/// Between two islands a one-shot moves no more than a two-shot. Among more, it is worth its extra
/// bytes while those take less than a crossing.
plan::Thresholds thresholds_between(const plan::IslandMap& map) {
  const std::size_t limit = map.islands() == 2
                                ? std::numeric_limits<std::size_t>::max()
                                : 32 * kKiB * map.smallest() / map.remote_islands().size();
  return {.one_shot = limit, .one_shot_norm = limit, .one_shot_packets = 0, .sliced_packets = 0};
}

Resources make_resources(const plan::IslandMap& map, Group& island, Link& link) {
  const runtime::Group& group = runtime::Group::of(island);
  return {.map = map,
          .island = island,
          .link = link,
          .device = group.device(),
          .local = group.device().load_local_work(group.settings()),
          .scratch = Scratch(link.scratch(), map)};
}

}  // namespace

Engine::Engine(const plan::IslandMap& map, Group& island, Link& link, Relay& relay, Calls calls)
    : backend::Engine(
          {plan::Backend::islands, map.size(), thresholds_between(map), topology_of(island)}),
      inner_(runtime::Group::of(island).engine()),
      relay_(relay),
      resources_(make_resources(map, island, link)),
      agreement_(resources_, inner_, relay) {
  // These forms share the scratch in `Resources`, and have none of their own.
  make_forms(*this, {recipes(), calls, map.size(), 0},
             [](std::size_t /*offset*/) { return PeerPointer<std::byte>(); });
}

void Engine::begin_collective(const Call& call) {
  require(!busy_.exchange(true), "it overlaps another collective of this group");
  require_no_capture(call);
  relay_.set_collective(call.signature);
  resources_.link.waits().begin_agreement();
  agreement_.reach(call);
  if (resources_.device.kind() == DeviceKind::cpu) end_agreement(call);
}

void Engine::end_collective(const Call& call) {
  resources_.link.drain(call);  // The next call may be on another stream, and needs the scratch.
  // On a GPU the island's meeting was only queued, and nothing has waited for it alone.
  if (resources_.device.kind() != DeviceKind::cpu) end_agreement(call);
  resources_.link.waits().end_collective();
  relay_.set_collective(std::nullopt);
  busy_ = false;
}

void Engine::end_agreement(const Call& call) const {
  resources_.link.waits().end_agreement(call.signature,
                                        call.signature == plan::kSetUp ? 0 : call_number());
}

void Engine::require_no_capture(const Call& call) const {
  if (!resources_.device.is_capturing(call.stream)) return;
  fail(ErrorCode::unsupported, "a call that crosses the network cannot be captured in a graph");
}

void Engine::channel_barrier(const Call& /*call*/, int /*channel*/) {
  fail(ErrorCode::unsupported, "channels do not reach other islands; leave the channel out");
}

void Engine::put_signal(const Call& call, int peer, int channel) {
  const int place = resources_.map.place_of_neighbour(peer);
  guard(call, 0, [&] { inner_.put_signal(call, place, channel); });
}

void Engine::wait_signal(const Call& call, int peer, int channel) {
  const int place = resources_.map.place_of_neighbour(peer);
  guard(call, 0, [&] { inner_.wait_signal(call, place, channel); });
}

}  // namespace symmem::islands
