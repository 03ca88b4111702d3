// The names of users' collectives. A signature has room only for a number, so each process keeps a
// table from numbers to names. An entry lasts until the process ends, and takes no lock to read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace symmem::plan {

/// Names have the numbers from 1 to this.
inline constexpr std::uint32_t kMaxUserNames = 2047;

inline constexpr std::size_t kLongestUserName = 63;

/// The number to try for `name` after `attempt` others were taken. It is the same in every process.
std::uint32_t propose_number(std::string_view name, std::uint32_t attempt);

/// False if the number stands for another name in this process.
bool claim_number(std::uint32_t number, std::string_view name);

/// Empty if the number stands for none.
std::string_view user_name(std::uint32_t number) noexcept;

}  // namespace symmem::plan
