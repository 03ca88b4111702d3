#pragma once

#include <chrono>
#include <string>

#include "base/concat.hpp"
#include "base/rank_names.hpp"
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
  std::string description = {};
  RankNames names = {};
};

/// How errors and log lines begin: `group "world", rank 1 of 4`, or
/// `group "1" ("tensor parallel"), rank 1 of 4 (global rank 5)`.
inline std::string to_string(const Member& member) {
  return concat("group ", in_quotes(member.group),
                member.description.empty() ? "" : concat(" (", in_quotes(member.description), ")"),
                ", rank ", member.rank, " of ", member.size,
                member.names.are_global() ? concat(" (", member.names(member.rank), ")") : "");
}

}  // namespace symmem::bootstrap
