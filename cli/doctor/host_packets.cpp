#include <algorithm>
#include <array>
#include <chrono>
#include <span>
#include <vector>

#include "bench/timing.hpp"
#include "doctor/packets.hpp"

namespace symmem::cli {
namespace {

constexpr std::size_t kLineWords = 16;
constexpr std::uint32_t kRoundsInASample = 64;
constexpr std::uint32_t kLatencySamples = 15;

std::array<std::uint32_t, kLineWords> line_of(int sender, std::uint32_t round) {
  std::array<std::uint32_t, kLineWords> line{};
  for (std::uint32_t word = 0; word < kLineWords; ++word)
    line[word] = packet_word(sender, round, word);
  return line;
}

/// Rounds alternate between two slots, each with its channel. The peer's answer shows that it has
/// read the one before.
void exchange_line(Group& group, Span<std::uint32_t> slots, Damage damage, PacketTally& tally) {
  const int peer = 1 - group.rank();
  const auto round = static_cast<std::uint32_t>(tally.rounds);
  const auto channel = static_cast<int>(round % 2);
  const Span<std::uint32_t> slot = slots.subspan(round % 2 * kLineWords, kLineWords);

  const std::array line = line_of(group.rank(), round);
  const std::size_t words = damage == Damage::torn ? kLineWords / 2 : kLineWords;
  if (damage != Damage::dropped)
    group.put(std::span(line).first(words), slot.subspan(0, words), peer, {.signal = channel});

  tally.awaited = 1;
  group.wait_signal(peer, {.channel = channel});
  tally.awaited = 0;
  ++tally.arrived;
  ++tally.rounds;
  if (!std::ranges::equal(slot.host(), line_of(peer, round))) ++tally.torn;
}

}  // namespace

void exchange_packets_on_host(Group& group, Damage damage, PacketTally& tally) {
  tally.format = PacketFormat::signalled;
  const Buffer buffer = group.allocate(2 * kLineWords * sizeof(std::uint32_t));
  const Span<std::uint32_t> slots = buffer.local<std::uint32_t>();

  std::vector<double> seconds;
  while (seconds.size() < kLatencySamples) {
    const auto start = std::chrono::steady_clock::now();
    for (std::uint32_t round = 0; round < kRoundsInASample; ++round)
      exchange_line(group, slots, tally.rounds == kRoundsInASample ? damage : Damage::none, tally);
    seconds.push_back(Timeout(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  tally.latency_us = spread_of(seconds).median / kRoundsInASample;
}

}  // namespace symmem::cli
