#include "c10d/host_messenger.hpp"

#include <array>
#include <chrono>
#include <span>
#include <thread>
#include <utility>

#include <c10/util/ScopeExit.h>

#include "convert.hpp"
#include "deadline.hpp"

namespace symmem::pytorch::distributed {
namespace {

Timeout limit_of(Timeout timeout, bool awaited) {
  return awaited ? timeout : std::chrono::years(10);
}

AnySpan bytes_of(Envelope& envelope) { return std::as_writable_bytes(std::span(&envelope, 1)); }

}  // namespace

HostMessenger::HostMessenger(Groups groups, std::shared_ptr<Transport> transport)
    : groups_(std::move(groups)), transport_(std::move(transport)), doorbells_(groups_.messages) {}

void HostMessenger::send(const Message& message, Timeout timeout, bool awaited) {
  const at::Tensor staged = readable(message.tensor);
  const Timeout limit = limit_of(timeout, awaited);
  const int peer = message.peer;
  Envelope envelope{message.tag, contents_of(staged)};
  const std::array<Send, 2> sends{{{bytes_of(envelope), peer}, {to_bytes(staged), peer}}};
  if (doorbells_.reaches(peer)) {
    doorbells_.ring(peer);
    groups_.messages.send_recv(sends, {}, {.timeout = limit});
  } else {
    transport_->send(bytes_of(envelope), peer, limit, [this] { require_healthy(); });
    groups_.messages.send(to_bytes(staged), peer, {.timeout = limit});
  }
}

std::optional<Envelope> HostMessenger::await_envelope(int peer, Timeout timeout, bool awaited) {
  Envelope envelope{};
  if (doorbells_.reaches(peer)) {
    if (!await_neighbour(peer, timeout, awaited)) return std::nullopt;
    read(bytes_of(envelope), peer, timeout);
  } else if (!await_network(bytes_of(envelope), peer, limit_of(timeout, awaited))) {
    return std::nullopt;
  }
  return envelope;
}

void HostMessenger::read(AnySpan data, int peer, Timeout timeout) {
  groups_.messages.recv(data, peer, {.timeout = timeout});
}

bool HostMessenger::await_neighbour(int peer, Timeout timeout, bool awaited) {
  // A reply often comes sooner than a sleeper could be woken.
  using Clock = std::chrono::steady_clock;
  const auto bedtime = Clock::now() + std::chrono::microseconds(200);
  for (; Clock::now() < bedtime; std::this_thread::yield()) {
    if (doorbells_.answer(peer)) return true;
  }

  for (Deadline deadline(limit_of(timeout, awaited));;
       doorbells_.sleep(peer, deadline.longest_sleep())) {
    const bool gone = groups_.messages.has_left(peer);  // Read first: it may send, then leave.
    if (doorbells_.answer(peer)) return true;
    if (closed_) return false;
    require_healthy();
    if (gone) {
      throw Error(ErrorCode::peer_lost,
                  c10::str(groups_.name_of(peer), " has died or left the group"), peer);
    }
    if (deadline.has_passed()) {
      throw Error(ErrorCode::timeout,
                  c10::str("waited ", timeout.count(), " s for ", groups_.name_of(peer)), peer);
    }
  }
}

// `close` sets `closed_` and then reads `waits_on_network_`, and this function does the reverse.
// Both are sequentially consistent, so at least one of them sees the other's store.
bool HostMessenger::await_network(AnySpan envelope, int peer, Timeout limit) {
  ++waits_on_network_;
  const auto uncount = c10::make_scope_exit([&] { --waits_on_network_; });
  if (closed_) return false;
  try {
    transport_->receive(envelope, peer, limit, [this] { require_healthy(); });
    return true;
  } catch (const Error&) {
    if (closed_) return false;
    throw;
  }
}

void HostMessenger::close() {
  closed_ = true;
  if (waits_on_network_ != 0) transport_->hang_up();
}

void HostMessenger::require_healthy() const {
  if (const auto fault = groups_.status()) throw Error(*fault);
}

}  // namespace symmem::pytorch::distributed
