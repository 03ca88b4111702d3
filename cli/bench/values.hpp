// The reference arithmetic: one element at a time, from the definition, and sharing no code with
// the library. An element travels as its bits, in the low end of a 64-bit word.
#pragma once

#include <cstdint>
#include <span>

#include <symmem/data_type.hpp>
#include <symmem/options.hpp>

namespace symmem::cli {

using Bits = std::uint64_t;

bool is_float(DataType type);

/// The value of a finite float.
double decode(DataType type, Bits bits);

/// Rounds to nearest even. fp8 saturates.
Bits encode(DataType type, double value);

/// The same for the four bits of an e2m1, which saturates too.
Bits encode_e2m1(double value);

/// The reduction of one element from each rank, in rank order.
Bits fold(DataType type, ReduceOp op, std::span<const Bits> elements);

}  // namespace symmem::cli
