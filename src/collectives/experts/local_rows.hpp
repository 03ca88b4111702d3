// What the CPU does with a rank's rows once the data is within its reach: it lays out a dispatch's,
// and sums a combine's. All pointers here are to the host's memory.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include <symmem/limits.hpp>
#include <symmem/operand.hpp>

#include "backend/host/protocols/simd/loops.hpp"
#include "collectives/experts/routing.hpp"
#include "plan/signature.hpp"

namespace symmem::experts {

/// The rows that one token becomes.
class TokenCopies {
 public:
  void add(std::byte* row) { rows_[count_++] = row; }

  /// Copies `columns` of `token` to each, and reads them once.
  void fill(const host::Loops& loops, const std::byte* token, Range columns) const;

 private:
  std::array<std::byte*, kMaxTopK> rows_;
  int count_ = 0;
};

/// One rank's tokens as they travel, each with top-k weights.
struct Tokens {
  const std::byte* rows;  // Null if that rank stores them itself.
  const std::byte* scales;
  const float* weights;
  bool packed = false;  // Only those that come to this rank are there.
};

/// `signature` gives a token's length and type.
void quantize(const host::Loops& loops, const plan::Signature& signature, const Dispatch& plan,
              const std::byte* tokens, int count, std::byte* rows, std::byte* scales);

/// Writes the rows that come from `source`, and all that goes with them.
void deliver(const host::Loops& loops, const Routing& routing, const Dispatch& plan,
             std::byte* rows, int source, const Tokens& tokens);
void clear_padding(const Routing& routing, const Dispatch& plan, std::byte* rows);

/// Where the rows of a combine are, for one range of their bytes.
struct Returned {
  std::span<const std::byte* const> whole;  // Each rank's rows, or null if they are in the seats.
  const std::byte* seats;                   // That range of each row, back to back.
};

/// Writes `columns` of every token.
void sum(host::WeightedSumLoop loop, const Routing& routing, const Combine& plan,
         const Returned& returned, Range columns, std::byte* tokens);

/// The value that goes back for `arrival`.
inline float value_of(const Geometry& geometry, const Combine& plan, const Arrival& arrival) {
  if (!geometry.flat) return plan.row_values[arrival.row];
  return plan.row_values[arrival.row * geometry.top_k + arrival.choice % geometry.top_k];
}

/// Writes all values. `find(choice, rank)` is called in the order of the choices.
template <class Find>
void collect_values(const Routing& routing, const Combine& plan, const Find& find) {
  for (int choice = 0, token = 0; token < routing.tokens; ++token) {
    for (const Departure& departure : routing.departures(token)) {
      plan.values[choice] = departure.rank < 0 ? 0.0F : find(choice, departure.rank);
      ++choice;
    }
  }
}

}  // namespace symmem::experts
