#include "runtime/islands/relay.hpp"

#include <optional>
#include <string>

#include "base/concat.hpp"
#include "runtime/islands/agreement.hpp"

namespace symmem::islands {
namespace {

/// An island's own faults blame a place. One that comes from the whole group blames a rank, or -1,
/// plus this, which is past all places.
constexpr int kRelayed = kMaxHostRanks + 1;

}  // namespace

void Relay::poll() const {
  island_.engine().poll();
  if (island_.health().failed()) {
    if (!whole_.failed()) whole_.fail(island_fault());
  } else if (const bootstrap::FaultRecord* fault = whole_.record()) {
    island_.health().fail({fault->code, fault->message.data(), fault->peer + kRelayed});
    island_.engine().poll();
  }
}

std::optional<Error> Relay::fault() const {
  poll();
  return whole_.error();
}

void Relay::check() const {
  if (const std::optional<Error> error = fault()) {
    poll();  // The island must have the fault before its hold is released.
    island_.tell();
    throw Error(*error);
  }
}

void Relay::fail(const bootstrap::Fault& fault) const {
  poll();
  const Error first = whole_.fail(fault);
  poll();
  island_.tell();
  throw Error(first);
}

bootstrap::Fault Relay::island_fault() const {
  const bootstrap::SharedHealth& health = island_.health();
  const bootstrap::FaultRecord& record = *health.record();
  const auto rank_at = [&](int place) { return map_.members(map_.home())[place]; };
  const auto is_relayed = [](int peer) { return peer >= kRelayed - 1; };

  const Error seen = *health.error();  // NOLINT(bugprone-unchecked-optional-access): it has failed.
  int blamed = seen.peer().value_or(kRelayed - 1);
  blamed = is_relayed(blamed) ? blamed - kRelayed : rank_at(blamed);

  const int reporter = rank_at(health.publisher());
  std::string text = reporter == map_.rank() ? "" : concat(names()(reporter), " reports: ");
  if (!is_relayed(record.peer)) {
    if (const std::scoped_lock lock(mutex_); collective_) text += describe(*collective_) + ": ";
    text += "on this island: ";
  }
  return {seen.code(), text + record.message.data(),
          blamed >= 0 ? std::optional(blamed) : std::nullopt};
}

}  // namespace symmem::islands
