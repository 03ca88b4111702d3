// The communication half of a back end. The runtime has validated everything that arrives here.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <symmem/adapter.hpp>
#include <symmem/handle.hpp>
#include <symmem/operand.hpp>
#include <symmem/stream.hpp>

#include "backend/hold.hpp"
#include "plan/exchange.hpp"
#include "plan/reduction.hpp"
#include "plan/signature.hpp"
#include "plan/thresholds.hpp"

namespace symmem::backend {

struct Call {
  plan::Signature signature;
  StreamView stream;
  std::chrono::nanoseconds timeout;
  std::uint64_t ticket = 0;  // Of a posted transfer.
};

/// Where using an operand in place would race, the runtime passes it as ordinary memory: the input
/// of a one-shot all-reduce or norm that overwrites it, and both sides of an in-place all-to-all.
/// An operand that this rank does not have is null.
struct Collective : Call {
  Operand input;
  Operand output;
};

struct UnevenExchange {
  const std::int64_t* send_counts;
  std::int64_t* received_counts;
  std::size_t input_count;  // Capacities, in elements of the signature's type.
  std::size_t output_count;
};

/// The rest of `RmsNormOperands`. The signature has the input's type and the algorithm.
struct Norm {
  const std::byte* residual;
  const std::byte* weight;
  std::byte* residual_out;
  const float* scale;  // May be null.
  std::size_t tokens;
  std::size_t hidden;
  float epsilon;
  DataType output_type;
};

/// A send or a receive.
struct Message {
  std::byte* data;
  std::size_t bytes;
  int peer;
  DataType type;
  std::uint16_t tag;
};

/// One rank's protocol state and the operations on it. A host engine blocks, and throws the group's
/// fault; a CUDA engine queues work, and reports through `poll`. The signature's algorithm is never
/// `automatic`.
class Engine {
 public:
  virtual ~Engine() = default;

  [[nodiscard]] virtual const plan::Thresholds& thresholds() const noexcept = 0;
  [[nodiscard]] virtual GroupHandle handle() const noexcept = 0;

  virtual void barrier(const Call& call) = 0;
  virtual void reduce(const Collective& call, const plan::Reduction& reduction) = 0;
  virtual void exchange(const Collective& call, const plan::Exchange& exchange) = 0;
  virtual void exchange_uneven(const Collective& call, const UnevenExchange& exchange) = 0;
  virtual void reduce_and_normalize(const Collective& call, const Norm& norm) = 0;

  virtual void channel_barrier(const Call& call, int channel) = 0;
  virtual void put_signal(const Call& call, int peer, int channel) = 0;
  virtual void wait_signal(const Call& call, int peer, int channel) = 0;
  virtual void transfer(const Call& call, std::span<const Message> sends,
                        std::span<const Message> receives) = 0;

  /// As in <symmem/adapter.hpp>. An engine whose transfers block has none posted.
  virtual void await_posted(MessageLane /*lane*/, std::uint64_t /*ticket*/) {}
  virtual void withdraw_receives(std::uint64_t /*ticket*/) {}

  /// Follows a wait for the stream, and blocks until `poll` knows of every rank that has given up.
  /// Such a rank may have reused memory that the stream's work read.
  virtual void catch_up(const Call& call) = 0;

  /// Follows a copy from a peer's memory on the stream. It fails if a rank has given up, since that
  /// one may have reused the memory. A host engine's copy is over by now, so `Health` tells.
  virtual void confirm_read(const Call& /*call*/) {}

  /// Carries news both ways between the device and the group's `Health`. It is cheap, makes no
  /// driver call, and may run on any thread. The ticker calls it on every tick, for one group after
  /// another, so it must not block or call `exit`.
  virtual void poll() = 0;

  /// False if the engine knows that none of its calls has been captured in a graph. Then every
  /// collective that runs was a call on the host. It is as cheap as `poll`.
  [[nodiscard]] virtual bool may_replay() const noexcept { return true; }

  /// What keeps the work behind a failed call from running. A host engine queues nothing.
  [[nodiscard]] virtual const std::shared_ptr<Hold>& hold() const noexcept { return hold_; }

  /// For tests of the counters: as if `steps` more of every operation had run, with no data. All
  /// ranks call it while the group is idle, and none goes on until it is done on all.
  virtual void fast_forward(std::uint64_t steps, StreamView stream) = 0;

 private:
  std::shared_ptr<Hold> hold_ = std::make_shared<Hold>();
};

}  // namespace symmem::backend
