// What the command says when something is wrong, and how it then exits.
#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <utility>

#include <symmem/error.hpp>

namespace symmem::cli {

inline constexpr int kFailure = 1;
inline constexpr int kUsageError = 2;

/// One line on standard error, in one write: ranks share the stream. Standard output is theirs.
template <class... Values>
void say(fmt::format_string<Values...> format, Values&&... values) {
  const std::string line = fmt::format(format, std::forward<Values>(values)...);
  std::fputs(("symmem: " + line + "\n").c_str(), stderr);
}

/// Unless `condition` holds, throws the error for which the command exits with `kUsageError`.
template <class... Values>
void require(bool condition, fmt::format_string<Values...> format, Values&&... values) {
  if (condition) return;
  throw Error(ErrorCode::invalid_argument, fmt::format(format, std::forward<Values>(values)...));
}

}  // namespace symmem::cli
