#include "bench/operations.hpp"

#include <array>

#include <symmem/text.hpp>

#include "bench/workloads.hpp"
#include "console.hpp"

namespace symmem::cli {
namespace {

constexpr unsigned kCollective = kData | kAlgorithm | kKernel | kInPlace;

constexpr std::array kOperations{
    Operation{"all-reduce", "all_reduce", kCollective | kOp, 2, all_reduce},
    Operation{"all-reduce-rms-norm", "all_reduce_rms_norm", kCollective | kNorm, 2,
              all_reduce_rms_norm},
    Operation{"reduce", "reduce", kCollective | kOp | kRoot, 0, reduce},
    Operation{"reduce-scatter", "reduce_scatter", kCollective | kOp | kRows, 1,
              reduce_scatter<Shares::equal>},
    Operation{"reduce-scatter-uneven", "reduce_scatter", kCollective | kOp | kRows | kUneven, 1,
              reduce_scatter<Shares::uneven>},
    Operation{"all-gather", "all_gather", kCollective, 1, all_gather<Shares::equal>},
    Operation{"all-gather-uneven", "all_gather", kCollective | kUneven, 1,
              all_gather<Shares::uneven>},
    Operation{"broadcast", "broadcast", kCollective | kRoot, 0, broadcast},
    Operation{"gather", "gather", kCollective | kRoot, 1, gather},
    Operation{"scatter", "scatter", kCollective | kRoot, 1, scatter},
    Operation{"all-to-all", "all_to_all", kCollective, 1, all_to_all},
    Operation{"all-to-all-uneven", "all_to_all_uneven", kData | kAlgorithm | kKernel | kUneven, 1,
              all_to_all_uneven},
    Operation{"send-recv", "send_recv", kData, 0, send_recv},
    Operation{"send", "send_recv", kData, 0, send},
    Operation{"put", "", kData, 0, put},
    Operation{"get", "", kData, 0, get},
    Operation{"signal", "", kData, 0, relay_by_signal},
    Operation{"channel-barrier", "", kData, 0, relay_by_barrier},
    Operation{"copy", "", kData, 0, copy},
    Operation{"barrier", "barrier", kKernel, 0, barrier},
};

std::string letters_of(std::string_view text) {
  std::string letters = normalized(text);
  std::erase(letters, '_');
  return letters;
}

}  // namespace

std::span<const Operation> all_operations() { return kOperations; }

std::string list_operations() {
  std::string names;
  for (const Operation& operation : kOperations) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", operation.name);
  }
  return names;
}

const Operation& parse_operation(std::string_view text) {
  for (const Operation& operation : kOperations) {
    if (letters_of(operation.name) == letters_of(text)) return operation;
  }
  throw Error(ErrorCode::invalid_argument, fmt::format("{} is not an operation; use one of {}",
                                                       in_quotes(text), list_operations()));
}

}  // namespace symmem::cli
