#include "collectives/experts/local_rows.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include <symmem/limits.hpp>

#include "backend/host/protocols/simd/float_mode.hpp"

namespace symmem::experts {
namespace {

/// A flat row has a weight and an expert for each of its token's choices.
void label_flat_row(const Dispatch& plan, std::size_t top_k, const Arrival& arrival, float weight) {
  const std::size_t first = arrival.row * top_k;
  const std::size_t place = first + arrival.choice % top_k;
  if (plan.weighted) {
    if (arrival.seat >= 0) std::fill_n(plan.row_weights + first, top_k, 0.0F);
    plan.row_weights[place] = weight;
  }
  if (plan.row_experts != nullptr) {
    if (arrival.seat >= 0) std::fill_n(plan.row_experts + first, top_k, -1);
    plan.row_experts[place] = arrival.expert;
  }
}

/// Writes all that comes with the row of `arrival`, whose token is number `place` of `tokens`.
void label_row(const Geometry& geometry, const Dispatch& plan, const Arrival& arrival,
               const Tokens& tokens, int place) {
  if (arrival.seat >= 0 && plan.scale_bytes != 0) {
    std::memcpy(plan.row_scales + arrival.row * plan.scale_bytes,
                tokens.scales + place * plan.scale_bytes, plan.scale_bytes);
  }
  const int top_k = geometry.top_k;
  const float weight = plan.weighted ? tokens.weights[place * top_k + arrival.choice % top_k] : 0;
  if (geometry.flat) {
    label_flat_row(plan, top_k, arrival, weight);
  } else if (plan.weighted) {
    plan.row_weights[arrival.row] = weight;
  }
}

/// The rows of one token's sum, in order.
struct Terms {
  Terms(const Routing& routing, const Combine& plan, int token) {
    const std::size_t first = static_cast<std::size_t>(token) * routing.geometry.top_k;
    for (std::size_t choice = first; const Departure& departure : routing.departures(token)) {
      const float weight = plan.weights != nullptr ? plan.weights[choice++] : 1.0F;
      if (departure.rank < 0) continue;
      weights[count] = std::isnan(weight) ? std::numeric_limits<float>::quiet_NaN() : weight;
      rows[count++] = departure;
    }
    if (!routing.geometry.flat) return;
    const std::span all(rows.data(), count);
    std::ranges::sort(all, {}, &Departure::rank);
    count -= std::ranges::unique(all, {}, &Departure::rank).size();
  }

  std::array<Departure, kMaxTopK> rows{};
  std::array<float, kMaxTopK> weights{};
  std::size_t count = 0;
};

}  // namespace

// A fold of one source is a copy that asks for its destinations' lines ahead of its stores.
void TokenCopies::fill(const host::Loops& loops, const std::byte* token, Range columns) const {
  const std::byte* source = token + columns.offset;
  std::array<std::byte*, kMaxTopK> destinations;
  for (int index = 0; index < count_; ++index) destinations[index] = rows_[index] + columns.offset;
  loops.fold(DataType::uint8,
             ReduceOp::bit_or)({&source, destinations.data(), 1, count_, columns.bytes});
}

void quantize(const host::Loops& loops, const plan::Signature& signature, const Dispatch& plan,
              const std::byte* tokens, int count, std::byte* rows, std::byte* scales) {
  const host::StandardFloatMode mode;
  const std::size_t length = signature.count;
  for (int token = 0; token < count; ++token) {
    loops.to_fp8(signature.type)({tokens + token * length * size_of(signature.type),
                                  rows + token * length, scales + token * plan.scale_bytes, length,
                                  plan.quantization});
  }
}

void deliver(const host::Loops& loops, const Routing& routing, const Dispatch& plan,
             std::byte* rows, int source, const Tokens& tokens) {
  const int top_k = routing.geometry.top_k;
  const std::span arrivals = routing.arrivals(source);
  auto arrival = arrivals.begin();
  for (int delivered = 0; arrival != arrivals.end(); ++delivered) {
    const int token = arrival->choice / top_k;
    const int place = tokens.packed ? delivered : token;
    TokenCopies copies;
    for (; arrival != arrivals.end() && arrival->choice / top_k == token; ++arrival) {
      if (arrival->seat >= 0) copies.add(rows + arrival->row * plan.row_bytes);
      label_row(routing.geometry, plan, *arrival, tokens, place);
    }
    if (tokens.rows == nullptr) continue;
    copies.fill(loops, tokens.rows + place * plan.row_bytes, {0, plan.row_bytes});
  }
}

void clear_padding(const Routing& routing, const Dispatch& plan, std::byte* rows) {
  if (routing.geometry.alignment == 1) return;
  for (int expert = 0; expert < routing.geometry.local_experts; ++expert) {
    const std::size_t first = routing.offsets[expert] + routing.counts[expert];
    const std::size_t count = routing.offsets[expert + 1] - first;
    std::fill_n(rows + first * plan.row_bytes, count * plan.row_bytes, std::byte{});
    std::fill_n(plan.row_scales + first * plan.scale_bytes, count * plan.scale_bytes, std::byte{});
    if (plan.weighted) std::fill_n(plan.row_weights + first, count, 0.0F);
  }
}

void sum(host::WeightedSumLoop loop, const Routing& routing, const Combine& plan,
         const Returned& returned, Range columns, std::byte* tokens) {
  const host::StandardFloatMode mode;
  std::array<const std::byte*, kMaxTopK> sources{};
  for (int token = 0; token < routing.tokens; ++token) {
    const Terms terms(routing, plan, token);
    for (std::size_t term = 0; term < terms.count; ++term) {
      const auto [rank, row, seat] = terms.rows[term];
      const std::byte* whole = returned.whole[rank];
      sources[term] = whole != nullptr ? whole + row * plan.row_bytes + columns.offset
                                       : returned.seats + seat * columns.bytes;
    }
    loop({sources.data(), terms.weights.data(), static_cast<int>(terms.count),
          tokens + token * plan.row_bytes + columns.offset, columns.bytes});
  }
}

}  // namespace symmem::experts
