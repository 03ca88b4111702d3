#include <algorithm>
#include <array>
#include <exception>
#include <string>
#include <thread>
#include <vector>

#include <symmem/arithmetic.hpp>

#include "bench/binding.hpp"
#include "bench/measure.hpp"
#include "bench/timing.hpp"
#include "bench/workloads.hpp"
#include "doctor/links.hpp"

namespace symmem::cli {
namespace {

Device device_of(LinkEnd end) {
  return end.kind == DeviceKind::cpu ? Device::cpu() : Device::cuda(end.ordinal);
}

/// Of the blocks of ordinary memory that give the rate.
Request blocks_for(DeviceKind kind) {
  Request request;
  request.sizes = {kind == DeviceKind::cpu ? 4 * kMiB : 32 * kMiB};
  request.type = DataType::uint8;
  request.symmetric = false;
  request.eager = true;
  request.calls = 4;
  request.samples = 5;
  request.host_seconds = 0;
  return request;
}

/// Collective. The other direction is idle meanwhile.
void measure_rate(Testbed& testbed, int sender, Link& link) {
  const std::size_t bytes = testbed.request().sizes.front();
  const Measurement result = measure(testbed, put_from(sender, testbed, bytes), {});
  if (testbed.group().rank() == sender) return;
  link.rate_gb_s = static_cast<double>(bytes) / spread_of(result.seconds).median / 1e3;
  link.wrong_bytes = result.wrong;
}

/// Packets come first, since the collectives that `measure` uses depend on them.
void measure_as_rank(Testbed& testbed, LinkPair& pair, Damage damage, PacketTally& tally) {
  Group& group = testbed.group();
  group.device().select();
  if (group.rank() != 0) damage = Damage::none;
  if (testbed.on_gpu()) {
    exchange_packets_on_gpu(group, testbed.stream(), damage, tally);
  } else {
    exchange_packets_on_host(group, damage, tally);
  }
  for (const int sender : {0, 1}) measure_rate(testbed, sender, pair[sender]);
}

void note_packets(Link& link, const PacketTally& sender, const PacketTally& receiver) {
  link.format = receiver.format;
  if (receiver.latency_us > 0) link.latency_us = receiver.latency_us;
  link.packets = receiver.arrived;
  link.torn = receiver.torn;
  // A rank that is a round ahead waits for packets that its peer never came to send.
  link.lost = receiver.rounds <= sender.rounds ? receiver.awaited : 0;
}

void measure_group(LinkPair& pair, const LinkRequest& request, int ranks) {
  const std::array devices{device_of(pair[0].from), device_of(pair[1].from)};
  const bool on_host = devices[0].kind() == DeviceKind::cpu;
  for (Link& link : pair)
    link.advertised = on_host ? Topology::host : link_between(devices[0], devices[1]);

  const std::vector<Group> groups =
      Group::for_threads(devices, {.timeout = request.timeout, .drain = Drain::at_once});
  pair[0].topology = pair[1].topology = topology_of(groups[0]);
  pair[0].reason = pair[1].reason = SharedText(topology_reason(groups[0]));

  const Request blocks = blocks_for(devices[0].kind());
  std::array testbeds{Testbed({&blocks, 1}, groups[0]), Testbed({&blocks, 1}, groups[1])};
  std::array<PacketTally, 2> tallies;
  const auto as_rank = [&](int rank) {
    try {
      if (on_host) bind_to_processor(pair[rank].from.rank, ranks);
      measure_as_rank(testbeds[rank], pair, request.damage, tallies[rank]);
    } catch (const std::exception& error) {
      pair[1 - rank].failure = {error.what()};
      testbeds[rank].group().abort(error.what());
    }
  };
  {
    const std::jthread first(as_rank, 0);
    const std::jthread second(as_rank, 1);
  }
  for (const int rank : {0, 1}) note_packets(pair[rank], tallies[rank], tallies[1 - rank]);
}

}  // namespace

void measure_pair(LinkPair& pair, const LinkRequest& request, int ranks) {
  try {
    measure_group(pair, request, ranks);
    if (!std::ranges::all_of(pair, &Link::is_sound)) return;
    // This releases the pair's memory now, and not while the next is timed.
    for (const Link& link : pair) device_of(link.from).synchronize();
  } catch (const std::exception& error) {
    for (Link& link : pair) link.failure = {error.what()};
  }
}

}  // namespace symmem::cli
