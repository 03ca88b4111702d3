// Messages through host memory. Each tensor follows an envelope that bears its tag, size and dtype.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "c10d/doorbells.hpp"
#include "c10d/groups.hpp"
#include "c10d/operation.hpp"
#include "c10d/staging.hpp"
#include "c10d/transport.hpp"

namespace symmem::pytorch::distributed {

struct Envelope {
  std::int64_t tag;
  Contents contents;
};

/// For each peer, one thread at a time may send and one may receive. Where a call takes `awaited`,
/// its `timeout` applies to a wait for the peer's matching call only if that is true.
class HostMessenger {
 public:
  /// Collective. `transport` reaches the ranks on other islands, and is null if there are none.
  HostMessenger(Groups groups, std::shared_ptr<Transport> transport);

  [[nodiscard]] Groups& groups() { return groups_; }

  void send(const Message& message, Timeout timeout, bool awaited);

  /// Empty after `close`. Unlike a wait in symmem, this leaves the group as it is if it
  /// throws because the peer is late or gone.
  std::optional<Envelope> await_envelope(int peer, Timeout timeout, bool awaited);

  /// Receives the data that follows an envelope.
  void read(AnySpan data, int peer, Timeout timeout);

  /// Ends the waits for envelopes. Other machines may see that as this rank's exit.
  void close();
  void reopen() { closed_ = false; }

 private:
  bool await_neighbour(int peer, Timeout timeout, bool awaited);
  bool await_network(AnySpan envelope, int peer, Timeout limit);
  void require_healthy() const;

  Groups groups_;
  std::shared_ptr<Transport> transport_;
  Doorbells doorbells_;
  std::atomic<bool> closed_ = false;
  std::atomic<int> waits_on_network_ = 0;
};

}  // namespace symmem::pytorch::distributed
