#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

#include <symmem/memory.hpp>

#include "collectives/send_recv/form.hpp"
#include "runtime/islands/resources.hpp"

namespace symmem::send_recv {

/// Throws `mismatch` unless `label` is that of a message for `receive`.
void check_label(const backend::Message& receive, std::uint64_t label, const RankNames& names);

/// A rank's messages to itself in a group of several islands, whose network takes none.
class Loopback {
 public:
  explicit Loopback(const islands::Resources& resources) : resources_(resources) {}

  /// Copies each send straight to its receive. One that has no receive in this call is kept in
  /// memory of its own, and a receive that has no send waits for another thread's.
  void run(const backend::Call& call, Messages sends, Messages receives);

 private:
  struct Kept {
    std::uint64_t label;
    Memory data;
  };

  void keep(const backend::Call& call, const backend::Message& send);
  std::optional<Kept> take();
  Kept await(const backend::Call& call);

  const islands::Resources& resources_;
  std::mutex mutex_;
  std::deque<Kept> kept_;
};

}  // namespace symmem::send_recv
