// Adds to <symmem/text.hpp> what only the library shows.
#pragma once

#include <chrono>
#include <string>

#include <symmem/text.hpp>

namespace symmem {

/// `30 s` or `250 ms`.
std::string describe_duration(std::chrono::nanoseconds duration);

}  // namespace symmem
