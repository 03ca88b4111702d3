// Adds to <symmem/text.hpp> what only the library parses.
#pragma once

#include <string_view>

#include <symmem/text.hpp>

namespace symmem {

/// `1`, `on`, `true`, `yes` and their opposites.
bool parse_switch(std::string_view text);

}  // namespace symmem
