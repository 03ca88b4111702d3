#pragma once

#include <string>
#include <string_view>

#include "top/top.hpp"

namespace symmem::cli {

/// For each job, whom it waits for, and then a table of each group that has made a call.
std::string format_frame(const Frame& frame);

/// As much of `text` as fits in a window. It says how many lines it has left out.
std::string clip(std::string_view text, int rows, int columns);

}  // namespace symmem::cli
