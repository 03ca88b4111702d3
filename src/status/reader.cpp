#include "status/reader.hpp"

#include <algorithm>
#include <bit>
#include <string_view>

#include <symmem/text.hpp>

#include "base/fail.hpp"
#include "status/clock.hpp"
#include "status/layout.hpp"

namespace symmem::status {
namespace {

Layout layout_of(std::span<const std::byte> body) {
  require(body.size() >= sizeof(Header), "the status page is too short");
  const auto& header = *reinterpret_cast<const Header*>(body.data());
  const std::size_t ranks = header.ranks;
  const std::size_t slots = header.ring_slots;
  require(header.version == kLayoutVersion, "the status page has version ", header.version,
          ", but this symmem reads version ", kLayoutVersion);
  require(slots <= body.size() && Layout::bytes(ranks, slots) <= body.size(),
          "the status page is too short for its ranks and events");
  return {const_cast<std::byte*>(body.data()), ranks, slots};  // It is only read.
}

template <class Letters>
std::string text_of(const Letters& letters) {
  const std::string text(letters.begin(), letters.end());
  return printable(text.substr(0, text.find('\0')));
}

/// Only the row knows the name of a user's collective in the page's process.
CallName name_call(const Header& header, const plan::Signature& signature, std::size_t row,
                   std::uint64_t number) {
  CallName name{std::string(name_of(signature)), std::string(to_string(signature.kernel)),
                describe(signature), is_collective(signature.operation) ? number : 0};
  if (signature.operation == plan::Operation::user_collective &&
      row < std::min<std::size_t>(header.rows_used, header.rows.size())) {
    const std::string given = text_of(header.rows.at(row).name);
    name.text.replace(0, name.collective.size(), given);
    name.collective = given;
  }
  return name;
}

CallName name_call(const Header& header, std::size_t index) {
  if (index == Header::kSetUp) return {"set-up", "", text_of(header.set_up_phase)};
  const CallSlot& slot = header.calls.at(index);
  return name_call(header, slot.signature.load(), slot.row, slot.number);
}

std::optional<detail::Event> load_event(const RingSlot& slot, std::uint64_t sequence) {
  if (slot.sequence != sequence) return std::nullopt;
  RingSlot::Words words;
  std::ranges::copy(slot.words, words.begin());
  if (slot.sequence != sequence) return std::nullopt;
  return std::bit_cast<detail::Event>(words);
}

}  // namespace

Activity read_activity(std::span<const std::byte> body) {
  const Layout layout = layout_of(body);
  const Header& header = layout.header;

  Activity activity;
  for (std::size_t index = 0; index < header.calls.size(); ++index) {
    const std::int64_t began = header.calls.at(index).began;
    if (began <= 0) continue;
    const std::int64_t now = now_ns();
    const std::int64_t length = to_ns(std::max<std::int64_t>(cycles() - began, 0));
    activity.running.push_back({name_call(header, index), now - length});
  }
  std::ranges::sort(activity.running, {}, &RunningCall::began_ns);
  for (int rank = 0; const Peer& peer : layout.peers) {
    if (peer.waiters > 0) activity.awaited.push_back(rank);
    activity.waited_ns.push_back(peer.waited_ns);
    ++rank;
  }
  for (const std::size_t index : {Header::kOthers, Header::kCollective}) {
    if (header.calls.at(index).row != 0) activity.last = name_call(header, index);
  }
  activity.calls = header.queued;
  for (const Row& row : header.rows) activity.calls += row.calls;
  return activity;
}

TraceEvents read_trace(std::span<const std::byte> body, std::uint64_t from) {
  const Layout layout = layout_of(body);
  const std::uint64_t end = layout.header.events;
  const std::uint64_t wanted = end - std::min(from, end);

  TraceEvents trace{.events = {}, .next = end};
  for (std::uint64_t index = end - std::min(wanted, layout.ring.size()); index < end; ++index) {
    const auto event = load_event(layout.ring[index % layout.ring.size()], index + 1);
    if (!event) continue;
    trace.events.push_back(
        {name_call(layout.header, std::bit_cast<plan::Signature>(event->operation), event->row,
                   event->number),
         static_cast<std::int64_t>(event->begin_ns), static_cast<std::int64_t>(event->end_ns),
         event->bytes, event->awaited >= 0 ? std::optional<int>(+event->awaited) : std::nullopt});
  }
  trace.dropped = wanted - trace.events.size();
  return trace;
}

}  // namespace symmem::status
