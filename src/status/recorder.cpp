#include "status/recorder.hpp"

#include <algorithm>
#include <bit>
#include <string_view>
#include <tuple>

#include "status/clock.hpp"

namespace symmem::status {
namespace {

/// Further names of users' collectives share a row, which leaves one for each built-in kernel.
constexpr int kMostUserRows = 64;

/// Shorter waits would only push calls out of the ring.
constexpr std::int64_t kShortestTracedWaitNs = 10'000;

/// Returns the value that it found.
std::int64_t raise_to(std::atomic<std::int64_t>& highest, std::int64_t value) {
  std::int64_t known = highest.load(std::memory_order_relaxed);
  while (known < value && !highest.compare_exchange_weak(known, value, std::memory_order_relaxed)) {
  }
  return known;
}

/// Row 0 if all are in use.
std::uint8_t find_or_add_row(Header& header, std::string_view name, plan::KernelId kernel) {
  const std::uint32_t used = header.rows_used;
  for (std::uint32_t index = 0; index < used; ++index) {
    const Row& row = header.rows.at(index);
    if (row.name.data() == name && row.kernel == kernel) return index;
  }
  if (used == header.rows.size()) return 0;
  Row& row = header.rows.at(used);
  name.copy(row.name.data(), row.name.size() - 1);
  row.kernel = kernel;
  header.rows_used = used + 1;
  return used;
}

}  // namespace

Recorder::Recorder(int rank, int size, std::size_t trace_events)
    : rank_(rank),
      page_(Layout::bytes(size, trace_events)),
      layout_(page_.body().data(), size, trace_events) {
  header().version = kLayoutVersion;
  header().ranks = size;
  header().ring_slots = trace_events;
  find_or_add_row(header(), to_string(plan::Operation::user_kernel), plan::KernelId::none);
  if (traces()) to_ns(0);  // Or the first call would measure the rate.
}

std::uint8_t Recorder::add_row(const plan::Signature& signature) {
  using enum plan::Operation;
  const std::scoped_lock lock(rows_mutex_);
  std::atomic<std::uint8_t>& entry = rows_[key_of(signature)];
  if (entry == 0) {
    const bool shares = signature.operation == user_collective && ++user_names_ > kMostUserRows;
    const std::string_view name = shares ? to_string(user_collective) : name_of(signature);
    const int row =
        signature.operation == synchronize ? 0 : find_or_add_row(header(), name, signature.kernel);
    entry.store(row + 1, std::memory_order_release);
  }
  return entry - 1;
}

// Only the first of several waits skips the time before it. It does so before it counts as begun,
// so no other can take that time for waited.
void Recorder::begin_wait(int peer, std::int64_t now) const noexcept {
  Peer& waits = layout_.peers[peer];
  if (waits.counted_waiters == 0) raise_to(waits.waited_until, now);
  ++waits.counted_waiters;
}

void Recorder::count_wait(int peer, std::int64_t until) const noexcept {
  const std::int64_t since = raise_to(layout_.peers[peer].waited_until, until);
  if (since < until) add_wait(peer, until - since);
}

void Recorder::end_wait(int peer, std::int64_t until) const noexcept {
  count_wait(peer, until);
  --layout_.peers[peer].counted_waiters;
}

void Recorder::raise_waited(int peer, std::int64_t total_ns) const noexcept {
  raise_to(layout_.peers[peer].waited_ns, total_ns);
}

// A reader that acquires any new word also sees that the sequence has changed.
void Recorder::trace(const detail::Event& event) const noexcept {
  if (!traces()) return;
  const std::uint64_t index = header().events.fetch_add(1, std::memory_order_relaxed);
  RingSlot& slot = layout_.ring[index % layout_.ring.size()];
  slot.sequence.store(0, std::memory_order_relaxed);
  for (auto* to = slot.words.begin(); const auto word : std::bit_cast<RingSlot::Words>(event)) {
    to++->store(word, std::memory_order_release);
  }
  slot.sequence.store(index + 1, std::memory_order_release);
}

void Recorder::trace_wait(const plan::Signature& call, std::uint64_t number, int peer,
                          std::int64_t begin, std::int64_t end) {
  if (!traces() || end - begin < kShortestTracedWaitNs) return;
  detail::Event event = event_of(call, begin, end);
  event.number = number;
  event.row = row_of(call);
  event.awaited = peer;
  trace(event);
}

void Recorder::attach(Source* source) {
  const std::scoped_lock lock(source_mutex_);
  source_ = source;
}

void Recorder::refresh() {
  const std::scoped_lock lock(source_mutex_);
  if (source_ != nullptr) source_->refresh();
}

Statistics Recorder::statistics() {
  using std::chrono::nanoseconds;
  refresh();
  std::array<detail::Tally, detail::kRows> tallies{};
  if (source_ != nullptr) source_->collect(tallies);

  Statistics result;
  for (std::uint32_t index = 1; index < header().rows_used; ++index) {
    const Row& row = header().rows.at(index);
    const detail::Tally& tally = tallies.at(index);
    if (tally.calls + row.calls == 0) continue;
    const auto time = static_cast<std::int64_t>(tally.nanoseconds) + to_ns(row.cycles);
    result.collectives.push_back({row.name.data(), std::string(to_string(row.kernel)),
                                  tally.calls + row.calls, tally.bytes + row.bytes,
                                  nanoseconds(std::max<std::int64_t>(time, 0))});
  }
  std::ranges::sort(result.collectives, {}, [](const CallStatistics& entry) {
    return std::tie(entry.collective, entry.kernel);
  });
  for (const Peer& waits : layout_.peers) {
    result.waited_for.emplace_back(nanoseconds(waits.waited_ns));
  }
  return result;
}

detail::Event event_of(const plan::Signature& call, std::int64_t begin, std::int64_t end) noexcept {
  const auto [first, second] = std::bit_cast<std::array<std::uint64_t, 2>>(call);
  return {.operation = {first, second},
          .begin_ns = static_cast<std::uint64_t>(begin),
          .end_ns = static_cast<std::uint64_t>(end),
          .bytes = 0,
          .number = 0,
          .row = 0,
          .awaited = -1};
}

}  // namespace symmem::status
