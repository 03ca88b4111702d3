#include "backend/host/protocols/lockstep.hpp"

#include <bit>
#include <cstddef>

namespace symmem::host {
namespace {

using backend::Cause;

/// Processors fetch cache lines in pairs, so the flag's neighbour stays empty.
constexpr std::size_t kHeaderBytes = 2 * kCacheLine;

/// An outbox stays in the L2 cache, unless that would make each rank's cell too small to pay for a
/// step.
std::size_t cell_capacity(int ranks) {
  return larger(round_down(256 * kKiB / static_cast<std::size_t>(ranks), kHeaderBytes), 8 * kKiB);
}

std::size_t box_bytes(int ranks) {
  return kHeaderBytes + cell_capacity(ranks) * static_cast<std::size_t>(ranks);
}

struct Place {
  std::uint64_t buffer;
  std::size_t offset;
};

Place place_of(const Operand* operand) {
  return operand != nullptr ? Place{operand->buffer, operand->offset} : Place{};
}

}  // namespace

struct alignas(kCacheLine) Lockstep::Header {
  std::atomic<std::uint64_t> flag;  // The step that this outbox was filled for.
  plan::Signature signature;
  bool staged;
  bool has_places;
  alignas(32) std::array<Place, 2> places;  // Of the input and the output; or else small cells.
};

Lockstep::Turn::Turn(Lockstep& lockstep, const backend::Call& call) : lockstep_(lockstep) {
  const backend::Call* running = nullptr;
  const bool alone = lockstep.call_.compare_exchange_strong(
      running, &call, std::memory_order_acquire, std::memory_order_relaxed);
  const std::uint64_t number = lockstep.calls_.load(std::memory_order_relaxed) + 1;
  if (!alone) lockstep.waiter_.give_up({call, number}, Cause::overlap);
  lockstep.calls_.store(number, std::memory_order_relaxed);
}

std::size_t Lockstep::footprint(int ranks) { return 2 * box_bytes(ranks); }

Lockstep::Lockstep(Waiter& waiter, PeerPointer<std::byte> memory)
    : waiter_(waiter),
      memory_(memory),
      cell_capacity_(cell_capacity(size())),
      box_bytes_(box_bytes(size())) {
  static_assert(sizeof(Header) == kCacheLine);
  for (auto& addresses : operands_) addresses.resize(static_cast<std::size_t>(size()));
}

Cells Lockstep::cells(std::size_t wanted, bool for_each_rank) const {
  const auto ranks = static_cast<std::size_t>(size());
  if (wanted * (for_each_rank ? ranks : 1) <= sizeof(Header::places)) {
    return {offsetof(Header, places), for_each_rank ? wanted : 0, wanted, true};
  }
  const std::size_t capacity = for_each_rank ? cell_capacity_ : cell_capacity_ * ranks;
  const std::size_t bytes = smaller(round_up(wanted, kCacheLine), capacity);
  return {kHeaderBytes, for_each_rank ? bytes : 0, bytes, false};
}

void Lockstep::step() {
  waiter_.require_healthy();
  waiter_.jitter();
  const Site here = site();
  const plan::Signature signature = here.call.signature;
  const std::uint64_t step = ++step_;

  Header& mine = header(rank(), step);
  mine.signature = signature;
  mine.flag.store(step, std::memory_order_release);  // Pairs with the peers' loads below.

  // A poll reads every flag, so that the cache misses overlap.
  const auto missing = [&] {
    RankSet absent;
    for (int peer = 0; peer < size(); ++peer) {
      const Header& theirs = header(peer, step);
      if (theirs.flag.load(std::memory_order_acquire) != step) {
        absent[peer] = true;
      } else if (theirs.signature != signature) [[unlikely]] {
        const auto words = std::bit_cast<std::array<std::uint64_t, 2>>(theirs.signature);
        give_up(Cause::mismatch, peer, words[0], words[1]);
      }
    }
    return absent;
  };
  waiter_.wait_for_everyone(missing, here);
  waiter_.jitter();
}

Access Lockstep::open(const Offer& offer) {
  const std::array places{place_of(offer.input), place_of(offer.output)};
  const bool has_places = places[0].buffer != 0 || places[1].buffer != 0;
  Header& mine = header(rank(), step_ + 1);
  mine.staged = offer.staged;
  mine.has_places = has_places;
  if (has_places) mine.places = places;
  step();

  Access access{.staged = true};
  bool all_have_places = true;
  for (int peer = 0; peer < size(); ++peer) {
    access.staged &= header(peer, step_).staged;
    all_have_places &= header(peer, step_).has_places;
  }
  if (all_have_places) {
    // Peers that have given up on this rank may be using their memory for something else.
    waiter_.require_healthy();
    access.inputs = resolve(0, offer.input);
    access.outputs = resolve(1, offer.output);
  }
  return access;
}

std::byte* const* Lockstep::resolve(std::size_t side, const Operand* operand) {
  if (operand == nullptr || operand->buffer == 0) return nullptr;
  std::byte** addresses = operands_[side].data();
  for (int peer = 0; peer < size(); ++peer) {
    const Place& place = header(peer, step_).places[side];
    if (place.buffer != operand->buffer) return nullptr;
    addresses[peer] = operand->copies[peer] + place.offset;
  }
  addresses[rank()] = operand->data;
  return addresses;
}

Lockstep::Header& Lockstep::header(int owner, std::uint64_t step) const {
  return *reinterpret_cast<Header*>(box(owner, step));
}

Site Lockstep::site() const {
  return {*call_.load(std::memory_order_relaxed), calls_.load(std::memory_order_relaxed)};
}

}  // namespace symmem::host
