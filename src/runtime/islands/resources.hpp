// What the collectives of a group of several islands share. All ranks have agreed on a call before
// it gets here.
#pragma once

#include <chrono>
#include <cstddef>

#include <symmem/arithmetic.hpp>
#include <symmem/group.hpp>

#include "backend/call.hpp"
#include "backend/device.hpp"
#include "backend/local.hpp"
#include "plan/island_map.hpp"
#include "runtime/islands/link.hpp"
#include "runtime/islands/scratch.hpp"

namespace symmem::islands {

/// The type of an island's partial result. A sum or product of fp16 or fp8 stays in fp32 until the
/// end, as on one island: a part can be out of range where the whole is not.
inline DataType partial_type(const backend::Call& call) {
  using enum DataType;
  const plan::Signature& signature = call.signature;
  const bool accumulates = signature.op == ReduceOp::sum || signature.op == ReduceOp::avg ||
                           signature.op == ReduceOp::prod;
  const bool narrow =
      signature.type == float16 || signature.type == float8_e4m3 || signature.type == float8_e5m2;
  return reduces(signature.operation) && narrow && accumulates ? float32 : signature.type;
}

/// How many bytes of a partial result stand for one byte of an operand.
inline std::size_t growth(const backend::Call& call) {
  return size_of(partial_type(call)) / size_of(call.signature.type);
}

/// What the collectives work with.
struct Resources {
  const plan::IslandMap& map;
  Group& island;
  Link& link;
  backend::Device& device;
  backend::LocalWork local;
  Scratch scratch;

  /// Islands of one size each take their own mean of floats, unless those are widened.
  [[nodiscard]] bool takes_mean_of_means(const backend::Call& call) const {
    return !is_integer(call.signature.type) && growth(call) == 1 && map.smallest() == map.largest();
  }

  /// The island's part of a reduction.
  [[nodiscard]] ReduceOp partial_op(const backend::Call& call) const {
    const ReduceOp op = call.signature.op;
    return op == ReduceOp::avg && !takes_mean_of_means(call) ? ReduceOp::sum : op;
  }

  /// Folds `own` with one partial result from each other island, which lie `stride` apart.
  void fold(const backend::Call& call, std::byte* own, const std::byte* others, std::size_t stride,
            std::size_t bytes) const {
    if (bytes == 0) return;
    const int divisor = takes_mean_of_means(call) ? map.islands() : map.size();
    local.fold({own, others, stride, bytes, map.islands(), map.home(), divisor, partial_type(call),
                call.signature.op},
               call.stream);
  }

  // These two convert to and from partial results that have grown. `bytes` is the operand's size.
  void widen(const backend::Call& call, std::byte* to, const std::byte* from,
             std::size_t bytes) const {
    const DataType type = call.signature.type;
    if (bytes != 0) local.convert({to, from, bytes / size_of(type), type, true}, call.stream);
  }
  void narrow(const backend::Call& call, std::byte* to, const std::byte* from,
              std::size_t bytes) const {
    const DataType type = call.signature.type;
    if (bytes != 0) local.convert({to, from, bytes / size_of(type), type, false}, call.stream);
  }

  void copy(const backend::Call& call, void* to, const void* from, std::size_t bytes) const {
    if (bytes != 0 && to != from) device.copy(to, from, bytes, call.stream);
  }
};

/// A rank that waits for a neighbour gives it time to report that the network is what is late.
inline std::chrono::nanoseconds patience(const backend::Call& call) {
  return call.timeout + std::chrono::milliseconds(500);
}

/// Options for the island's part of `call`.
template <class Options>
Options on_island(const backend::Call& call, Options options = {}) {
  options.stream = call.stream;
  options.timeout = patience(call);
  return options;
}

inline int root_of(const backend::Call& call) { return static_cast<int>(call.signature.detail); }

inline AnySpan elements(const backend::Call& call, std::byte* data, std::size_t bytes) {
  return {data, bytes / size_of(call.signature.type), call.signature.type};
}

inline AnySpan partials(const backend::Call& call, std::byte* data, std::size_t bytes) {
  return {data, bytes / size_of(partial_type(call)), partial_type(call)};
}

/// Sends each rank one piece of the input, and receives one piece of the output from each, straight
/// through the network. `source(peer)` and `destination(peer)` give the pieces.
template <class Source, class Destination>
void swap_pieces(const Resources& resources, const backend::Collective& call, const Source& source,
                 const Destination& destination) {
  Batch batch;
  for (int peer = 0; peer < resources.map.size(); ++peer) {
    const Range from = source(peer);
    const Range to = destination(peer);
    if (peer == resources.map.rank()) {
      resources.copy(call, call.output.data + to.offset, call.input.data + from.offset, to.bytes);
    } else {
      batch.send(call.input.data + from.offset, from.bytes, peer);
      batch.receive(call.output.data + to.offset, to.bytes, peer);
    }
  }
  resources.link.exchange(call, batch);
}

}  // namespace symmem::islands
