#pragma once

#include <exception>
#include <optional>
#include <string>

#include <symmem/options.hpp>

#include "backend/device.hpp"
#include "base/settings.hpp"
#include "bootstrap/member.hpp"
#include "bootstrap/team.hpp"
#include "os/machine.hpp"

namespace symmem::runtime {

/// One rank's device, name and settings for a new group.
struct GroupConfig {
  backend::Device* device;
  std::string name;
  Settings settings;  // With the group's options applied.
  /// A mistake in the options or the environment. The rank still joins, so that its peers get the
  /// error too.
  std::exception_ptr error = {};
  std::string description = {};
  RankNames names = {};
  std::size_t given_global_ranks = 0;   // How many the options list.
  std::optional<os::Token> whole = {};  // For an island: identifies the group that it is part of.

  static GroupConfig resolve(backend::Device& device, const GroupOptions& options,
                             std::string default_name);

  /// Throws unless the device's kind allows a group of `size`, and `rank` is in it.
  [[nodiscard]] bootstrap::Member member(int rank, int size) const;

  void rethrow_error() const;

  /// Throws `error`, or the one that makes the options unfit for a group of `size`.
  void require_fit(int size) const;

  /// Collective. Fails on all ranks if one has an `error`, or if they differ in a setting that
  /// affects a protocol.
  void check_consistent(bootstrap::Team& team, const bootstrap::Member& member) const;
};

}  // namespace symmem::runtime
