// A host collective is a series of steps. In one step, each rank fills its outbox, raises its flag,
// waits for all flags, and then reads its peers' outboxes.
//
// Steps alternate between two outboxes, so nothing has to say that one is free: a rank that has
// seen all flags of step n + 1 knows that everyone has finished with step n.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <symmem/handle.hpp>

#include <symmem/arithmetic.hpp>
#include "backend/call.hpp"
#include "backend/host/protocols/simd/loops.hpp"
#include "backend/host/protocols/waiter.hpp"

namespace symmem::host {

/// How a collective divides an outbox: one cell that all peers read, or one for each rank.
struct Cells {
  std::size_t offset;
  std::size_t stride;  // 0 if there is one.
  std::size_t bytes;
  bool beside_flag;  // They share the flag's cache line, which leaves no room for an `Offer`.
};

/// What a rank says in the first step of a collective.
struct Offer {
  const Operand* input = nullptr;  // Operands that peers may use in place.
  const Operand* output = nullptr;
  bool staged = false;  // The outbox already holds the first chunk.
};

/// How a collective reaches its operands, which follows from all ranks' offers.
struct Access {
  std::byte* const* inputs = nullptr;  // Every rank's operand; null unless all are in one buffer.
  std::byte* const* outputs = nullptr;
  bool staged = false;
};

class Lockstep {
 public:
  /// Holds the lockstep for one collective. A second at the same time fails the group.
  /// A collective that fails does not end while peers are storing to its output.
  class Turn {
   public:
    Turn(Lockstep& lockstep, const backend::Call& call);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      lockstep_.waiter_.outwait_writers();
      lockstep_.call_.store(nullptr, std::memory_order_release);
    }

   private:
    Lockstep& lockstep_;
  };

  /// The zeroed shared memory that each rank needs.
  static std::size_t footprint(int ranks);

  Lockstep(Waiter& waiter, PeerPointer<std::byte> memory);

  [[nodiscard]] Waiter& waiter() const noexcept { return waiter_; }
  [[nodiscard]] int rank() const noexcept { return waiter_.rank(); }
  [[nodiscard]] int size() const noexcept { return waiter_.size(); }

  /// The number in the group of the collective whose turn it is.
  [[nodiscard]] std::uint64_t call_number() const { return calls_.load(std::memory_order_relaxed); }

  /// Ranks that visit their peers in this order do not all start with the same one.
  [[nodiscard]] int neighbour(int distance) const noexcept {
    return rank() + distance < size() ? rank() + distance : rank() + distance - size();
  }

  /// The largest cells that fit, up to `wanted` bytes. Small ones are packed to touch few lines.
  [[nodiscard]] Cells cells(std::size_t wanted, bool for_each_rank) const;

  /// Where this rank writes for the next step.
  [[nodiscard]] std::byte* outbox(const Cells& cells, int cell) const {
    return box(rank(), step_ + 1) + cells.offset + static_cast<std::size_t>(cell) * cells.stride;
  }

  /// What `peer` wrote for the last step. It stays there until this rank's next step. Until then, a
  /// cell that only this rank reads may be overwritten with a reply.
  [[nodiscard]] std::byte* inbox(int peer, const Cells& cells, int cell) const {
    return box(peer, step_) + cells.offset + static_cast<std::size_t>(cell) * cells.stride;
  }

  /// The reply to what this rank wrote for the step before the last. Its next `outbox` is the same
  /// memory.
  [[nodiscard]] const std::byte* reply(const Cells& cells, int cell) const {
    return outbox(cells, cell);
  }

  /// Returns once every rank has taken this step of the same call. All that they wrote before it
  /// is then visible.
  void step();

  /// A step that also settles how the operands are reached. If either is used in place, the
  /// collective ends with another step, so that no rank returns while peers use its memory.
  Access open(const Offer& offer);

  [[noreturn]] void give_up(backend::Cause cause, int peer, std::uint64_t first_evidence,
                            std::uint64_t second_evidence) const {
    waiter_.give_up(site(), cause, peer, first_evidence, second_evidence);
  }

  void fast_forward(std::uint64_t steps) { step_ += steps; }

 private:
  struct Header;

  [[nodiscard]] std::byte* box(int owner, std::uint64_t step) const {
    return memory_[owner] + (step & 1) * box_bytes_;
  }
  [[nodiscard]] Header& header(int owner, std::uint64_t step) const;
  [[nodiscard]] Site site() const;
  [[nodiscard]] std::byte* const* resolve(std::size_t side, const Operand* operand);

  Waiter& waiter_;
  PeerPointer<std::byte> memory_;
  std::size_t cell_capacity_;
  std::size_t box_bytes_;
  std::uint64_t step_ = 0;
  std::atomic<std::uint64_t> calls_ = 0;
  std::atomic<const backend::Call*> call_ = nullptr;  // Set during a turn.
  std::array<std::vector<std::byte*>, 2> operands_;   // What `Access` points to.
};

}  // namespace symmem::host
