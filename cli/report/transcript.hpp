#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <symmem/stream.hpp>

namespace symmem::cli {

struct Command {
  std::vector<std::string> words;
  std::map<std::string, std::string> variables = {};
};

/// What a program printed, and how it ended.
struct Transcript {
  std::optional<int> code;  ///< Empty if it hung.
  std::string failure;      ///< Either of those in words; empty if the code is 0.
  std::string output;
  std::vector<std::string> log;  ///< The first and last lines of standard error.
};

/// Runs a program, and leaves no process of it behind. It has hung if its standard output does not
/// grow for `limit`. Throws `std::system_error` if it cannot be started.
Transcript transcribe(const Command& command, Timeout limit);

}  // namespace symmem::cli
