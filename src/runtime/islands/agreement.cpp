#include "runtime/islands/agreement.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>

#include "base/fail.hpp"
#include "collectives/barrier/form.hpp"
#include "os/running_clock.hpp"

namespace symmem::islands {

using backend::Call;
using plan::Signature;

/// An island's call, or why it cannot make one.
struct Agreement::Note {
  Signature signature;
  Waits::Arrival arrival = {};
  bool failed = false;
  ErrorCode code = {};
  int blamed = -1;
  std::array<char, 232> report = {};  // Ends in a zero.
};

Agreement::Agreement(const Resources& resources, backend::Engine& island, const Relay& relay)
    : resources_(resources),
      map_(resources.map),
      island_(island),
      relay_(relay),
      signatures_(resources.island.device().allocate(resources.island.size() * sizeof(Signature),
                                                     MemoryKind::pinned_host)) {}

void Agreement::reach(const Call& call) const {
  resources_.island.rank() == 0 ? lead(call) : gather_signatures(call);
  island_.form<barrier::Form>()->run({call.signature, call.stream, patience(call)});
}

void Agreement::gather_signatures(const Call& call) const {
  auto* own = static_cast<Signature*>(signatures_.data()) + resources_.island.rank();
  *own = call.signature;
  resources_.island.gather({own, sizeof(Signature), DataType::uint8}, signatures_.span<std::byte>(),
                           0, on_island<CopyOptions>(call));
}

void Agreement::lead(const Call& call) const {
  try {
    gather_signatures(call);
    resources_.link.drain(call);
    compare_with_neighbours(call);
  } catch (const Error& error) {
    warn_other_islands(relay_.fault().value_or(error));
    throw;
  }
  compare_with_other_islands(call);
}

void Agreement::compare_with_neighbours(const Call& call) const {
  const auto* theirs = static_cast<const Signature*>(signatures_.data());
  for (const int peer : map_.members(map_.home())) {
    const Signature& signature = theirs[map_.place_of(peer)];
    if (signature == call.signature) continue;
    throw Error(ErrorCode::mismatch,
                concat(relay_.names()(peer), " called ", describe(signature), ", and ",
                       relay_.names()(map_.rank()), " ", describe(call.signature)),
                peer);
  }
}

void Agreement::compare_with_other_islands(const Call& call) const {
  Waits& waits = resources_.link.waits();
  const std::vector<Note> notes = swap_notes({call.signature, waits.arrival()}, call.timeout);
  const auto ready_after = [](const Note& note) { return note.arrival.ready_after_ns; };
  waits.settle(std::ranges::max_element(notes, {}, ready_after)->arrival);
  for (const int island : map_.remote_islands()) {
    const Note& note = notes[island];
    const int peer = map_.members(island).front();
    if (note.failed) {
      throw Error(note.code, concat("on ", relay_.names()(peer), "'s island: ", note.report.data()),
                  note.blamed >= 0 ? note.blamed : peer);
    }
    if (note.signature == call.signature) continue;
    throw Error(ErrorCode::mismatch,
                concat(relay_.names()(peer), " called ", describe(note.signature)), peer);
  }
}

// Sends the fault to the other islands, so that those in the call need not wait for their deadline.
// It waits a moment for islands that are not yet in the call, a delay that an abort or a timeout is
// not worth.
void Agreement::warn_other_islands(const Error& fault) const {
  if (fault.code() != ErrorCode::mismatch && fault.code() != ErrorCode::peer_lost) return;
  Note note{{}, {}, true, fault.code(), fault.peer().value_or(-1)};
  // The report's last part lists processes. It is left out, since a cut would falsify their ids.
  const std::string_view report = fault.what();
  report.substr(0, report.rfind(" [")).copy(note.report.data(), note.report.size() - 1);

  constexpr std::chrono::milliseconds kPatience(400);  // Less than the neighbours have.
  const auto deadline = os::RunningClock::now() + kPatience;
  try {
    swap_notes(note, kPatience, [&] {
      if (os::RunningClock::now() > deadline) throw Error(fault);
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the fault is what counts.
  }
}

std::vector<Agreement::Note> Agreement::swap_notes(const Note& own, Timeout timeout,
                                                   const std::function<void()>& check) const {
  std::vector notes(map_.islands(), own);
  Batch batch;
  for (const int island : map_.remote_islands()) {
    batch.send(&own, sizeof(Note), map_.members(island).front());
    batch.receive(&notes[island], sizeof(Note), map_.members(island).front());
  }
  resources_.link.exchange_on_host(Tag::collective, timeout, batch, check);
  return notes;
}

}  // namespace symmem::islands
