// How all ranks of a group of several islands learn that they make the same call. That comes before
// any data, because networks hang or abort on a message of the wrong size.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/engine.hpp"
#include "runtime/islands/relay.hpp"
#include "runtime/islands/resources.hpp"

namespace symmem::islands {

/// An island's first rank gathers its neighbours' signatures, and swaps notes with the other first
/// ranks. Then the island meets. A mismatch fails the island only after the notes have gone, since
/// a fault may take the network down.
class Agreement {
 public:
  Agreement(const Resources& resources, backend::Engine& island, const Relay& relay);

  /// One call at a time. It is also a barrier, in the order of the call's stream.
  void reach(const backend::Call& call) const;

 private:
  struct Note;

  void gather_signatures(const backend::Call& call) const;
  void lead(const backend::Call& call) const;
  void compare_with_neighbours(const backend::Call& call) const;
  void compare_with_other_islands(const backend::Call& call) const;
  void warn_other_islands(const Error& fault) const;

  /// Returns each island's note.
  std::vector<Note> swap_notes(const Note& own, Timeout timeout,
                               const std::function<void()>& check = {}) const;

  const Resources& resources_;
  const plan::IslandMap& map_;
  backend::Engine& island_;
  const Relay& relay_;
  Memory signatures_;  // By place. Both the host and the device can address it.
};

}  // namespace symmem::islands
