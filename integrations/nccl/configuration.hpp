// The structs with which a program configures the library.
#pragma once

#include <algorithm>
#include <cstring>

#include <nccl.h>
#include <symmem/options.hpp>

#include "result.hpp"

namespace symmem::nccl {

/// `defaults`, overlaid with `given` unless that is null. `given` may come from an older or a newer
/// header, and be shorter or longer.
template <class Versioned>
Versioned read_versioned(const Versioned* given, Versioned defaults, const char* initializer) {
  if (given == nullptr) return defaults;
  require(given->magic == defaults.magic, "the config must start as ", initializer);
  std::memcpy(&defaults, given, std::min(given->size, sizeof defaults));
  return defaults;
}

/// What a communicator takes from a `ncclConfig_t`.
struct Configuration {
  /// Without `given`, a communicator has the configuration of its `parent`, if it has one.
  static Configuration read(const ncclConfig_t* given, const Configuration* parent = nullptr);

  GroupOptions options;
  bool blocking;
  bool orders_graphs;  ///< Whether graph launches take their turn among the other calls.
};

}  // namespace symmem::nccl
