// Whom a rank of a group of several islands waits for.
//
// A rank waits only for its neighbours and for the network, whoever is late. So each `Agreement`
// also settles which rank of the whole group arrived last, and all charge their waits to that one.
// An island's first rank knows which neighbour it waited for longest. The first ranks then compare
// how long after their previous agreement, which they left together, each was ready for this one.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "backend/call.hpp"
#include "plan/island_map.hpp"
#include "runtime/group.hpp"
#include "status/recorder.hpp"

namespace symmem::islands {

class Waits final : public status::Source {
 public:
  /// What an island's first rank tells the others.
  struct Arrival {
    int last_rank = 0;
    std::int64_t ready_after_ns = 0;
  };

  /// One exchange on the network. The page shows its peers as awaited. A message's time is charged
  /// if there is only one peer, since a network does not say which of several was late.
  class Exchange {
   public:
    Exchange(Waits& waits, std::vector<int> peers, const backend::Call* transfer);
    Exchange(const Exchange&) = delete;
    Exchange& operator=(const Exchange&) = delete;
    ~Exchange();

   private:
    [[nodiscard]] bool is_charged() const;

    status::Recorder& recorder_;
    std::vector<int> peers_;
    const backend::Call* transfer_;  // Null for a collective's or set-up's.
    std::int64_t began_;
  };

  Waits(const plan::IslandMap& map, status::Recorder& whole, const runtime::Group& island);

  void refresh() override;

  void begin_agreement();

  // For an island's first rank, before and after it swaps notes. `settle` must come before the
  // island meets.
  [[nodiscard]] Arrival arrival();
  void settle(const Arrival& last);

  /// Once the island has met. `number` is that of the collective, or 0 for set-up.
  void end_agreement(const plan::Signature& call, std::uint64_t number);

  /// Waits within the island count for the ranks themselves again.
  void end_collective();

 private:
  /// By place: how much longer the island's group has waited than at the last call.
  std::vector<std::int64_t> take_island_waits();
  void charge_neighbours();
  [[nodiscard]] std::atomic<int>& verdict() const;

  const plan::IslandMap& map_;
  std::span<const int> neighbours_;
  status::Recorder& whole_;
  const runtime::Group& island_;

  std::mutex mutex_;
  std::vector<std::int64_t> taken_ns_;  // By place,
  std::vector<bool> awaited_;           // and so is this.
  bool in_collective_ = false;

  // For the thread whose collective it is.
  std::int64_t began_ = 0;
  std::int64_t waited_ns_ = 0;
  std::int64_t ready_at_ = 0;
  std::int64_t settled_at_;

  status::Recorder::Attachment attachment_{whole_, *this};
};

}  // namespace symmem::islands
