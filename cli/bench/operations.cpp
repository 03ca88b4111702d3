#include "bench/operations.hpp"

#include <array>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "bench/workloads.hpp"

namespace symmem::cli {
namespace {

constexpr unsigned kCollective = kData | kAlgorithm | kInPlace;

constexpr std::array kOperations{
    Operation{"all-reduce", kCollective | kOp, 2, all_reduce},
    Operation{"all-reduce-rms-norm", kCollective | kNorm, 2, all_reduce_rms_norm},
    Operation{"reduce", kCollective | kOp | kRoot, 0, reduce},
    Operation{"reduce-scatter", kCollective | kOp | kRows, 1, reduce_scatter<Shares::equal>},
    Operation{"reduce-scatter-uneven", kCollective | kOp | kRows, 1,
              reduce_scatter<Shares::uneven>},
    Operation{"all-gather", kCollective, 1, all_gather<Shares::equal>},
    Operation{"all-gather-uneven", kCollective, 1, all_gather<Shares::uneven>},
    Operation{"broadcast", kCollective | kRoot, 0, broadcast},
    Operation{"gather", kCollective | kRoot, 1, gather},
    Operation{"scatter", kCollective | kRoot, 1, scatter},
    Operation{"all-to-all", kCollective, 1, all_to_all},
    Operation{"all-to-all-uneven", kData | kAlgorithm, 1, all_to_all_uneven},
    Operation{"send-recv", kData, 0, send_recv},
    Operation{"send", kData, 0, send},
    Operation{"put", kData, 0, put},
    Operation{"get", kData, 0, get},
    Operation{"copy", kData, 0, copy},
    Operation{"barrier", 0, 0, barrier},
};

std::string letters_of(std::string_view text) {
  std::string letters = normalized(text);
  std::erase(letters, '_');
  return letters;
}

}  // namespace

std::string list_operations() {
  std::string names;
  for (const Operation& operation : kOperations) {
    names += concat(names.empty() ? "" : ", ", operation.name);
  }
  return names;
}

const Operation& parse_operation(std::string_view text) {
  for (const Operation& operation : kOperations) {
    if (letters_of(operation.name) == letters_of(text)) return operation;
  }
  fail(ErrorCode::invalid_argument, in_quotes(text), " is not an operation; use one of ",
       list_operations());
}

}  // namespace symmem::cli
