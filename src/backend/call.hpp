// A call as a back end gets it. The runtime has validated everything in it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include <symmem/data_type.hpp>
#include <symmem/operand.hpp>
#include <symmem/stream.hpp>

#include "plan/signature.hpp"

namespace symmem::backend {

struct Call {
  plan::Signature signature;
  StreamView stream;
  std::chrono::nanoseconds timeout;
  std::uint64_t ticket = 0;  // Of a posted transfer.
  std::uint64_t bytes = 0;   // What statistics count for it.
};

/// A call with an input and an output. An operand that this rank does not have is null.
///
/// Where using an operand in place would race, the runtime passes it as ordinary memory: the input
/// of a one-shot all-reduce or norm that overwrites it, and both sides of an in-place all-to-all.
struct Collective : Call {
  Operand input;
  Operand output;
};

/// A send or a receive.
struct Message {
  std::byte* data;
  std::size_t bytes;
  int peer;
  DataType type;
  std::uint16_t tag;
  const Operand* symmetric;  // Where it lies in a buffer, on a GPU. Otherwise null.
};

}  // namespace symmem::backend
