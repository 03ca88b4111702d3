#pragma once

#include <chrono>
#include <string>

#include "base/concat.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace symmem::bootstrap {

/// The longest that a waiting thread sleeps between checks for faults, deaths and deadlines.
inline constexpr std::chrono::milliseconds kTick{20};

/// Who this rank is, and how long it waits for the others.
struct Member {
  std::string group;
  int rank = 0;
  int size = 1;
  std::chrono::nanoseconds timeout = {};
  LogLevel log = LogLevel::fault;
};

/// How errors and log lines begin: `group "world", rank 1 of 4`.
inline std::string to_string(const Member& member) {
  return concat("group ", in_quotes(member.group), ", rank ", member.rank, " of ", member.size);
}

}  // namespace symmem::bootstrap
