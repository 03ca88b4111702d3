// The calls that make up the check of one kernel. Each is something that `symmem bench` can be
// asked for, so a wrong one can be run again alone.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include <symmem/arithmetic.hpp>
#include <symmem/limits.hpp>

#include "bench/operations.hpp"
#include "bench/request.hpp"
#include "moe/moe.hpp"

namespace symmem::cli {

/// The largest operand. It does not pass through the staging at once.
inline constexpr std::size_t kLargestCase = kStagingBytes + kMiB;
inline constexpr std::size_t kLargestOffset = 3;

/// Every type with every reduction or kind of output, and every size, each in both kinds of memory.
/// The rest is drawn at random, alike on all ranks. Without a `kernel` the library chooses.
std::vector<Request> cases_for(const Operation& operation, const std::optional<KernelInfo>& kernel,
                               int ranks);

std::vector<MoeRequest> cases_for(ExpertLayout layout, int ranks);

// What follows `symmem bench`.
std::string bench_words(const Request& request);
std::string bench_words(const MoeRequest& request);

}  // namespace symmem::cli
