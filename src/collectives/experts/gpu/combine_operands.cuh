// A combine's parameters, and the sum that both its protocols make.
#pragma once

#include <cstddef>

#include <symmem/device/lanes.cuh>

#include "collectives/experts/gpu/route.cuh"

namespace symmem::experts::on_gpu::combining {

struct Parameters {
  GroupHandle group;
  Routing routing;
  Operand rows;
  std::byte* tokens;
  unsigned row_bytes;
  unsigned slice_bytes;  // Of a row in the scratch, in one round.
  Count packet_chunks;   // Of a row, as is the next.
  Count row_chunks;
  Count slice_chunks;
  bool has_values;
  const float* weights;
  const float* row_values;
  float* values;

  /// Any entry reads within the route. With no branch, several of these are in flight together.
  [[nodiscard]] __device__ Choice choice_at(Entry entry) const {
    const Geometry& geometry = routing.geometry;
    const Entry nearest{smaller(entry.source, geometry.ranks - 1),
                        smaller<unsigned>(entry.token, geometry.max_tokens - 1),
                        smaller<unsigned>(entry.choice, geometry.top_k - 1)};
    const Choice choice = routing.route.choices[routing.index_of(nearest)];
    return {choice.row, routing.is_choice(entry.choice) ? choice.bits : Choice{}.bits};
  }

  /// Among one rank's choices.
  [[nodiscard]] __device__ unsigned index_of(unsigned token, unsigned choice) const {
    return token * routing.geometry.top_k + choice;
  }

  [[nodiscard]] __device__ float value_of(Choice choice, unsigned index) const {
    return row_values[routing.geometry.flat ? index_of(choice.row, index) : choice.row];
  }

  [[nodiscard]] __device__ std::size_t offset_of(unsigned row, unsigned column) const {
    return std::size_t{row} * row_bytes + column;
  }
};

/// What a lane knows of one choice of one of this rank's tokens.
struct Term {
  __device__ static Term of(const Parameters& p, unsigned token) {
    const bool weighted =
        p.weights != nullptr && token < p.routing.tokens && p.routing.is_choice(lane());
    return {p.choice_at({p.group.rank, token, lane()}),
            weighted ? p.weights[p.index_of(token, lane())] : 1};
  }

  Choice choice;
  float weight;
};

/// One chunk of a token in fp32, and the terms that it still lacks. The whole warp calls each
/// member.
template <class T, class Chunk>
class Sum {
 public:
  __device__ Sum(const Parameters& p, const Term& term)
      : weighted_(p.weights != nullptr), weight_(term.weight) {
    const unsigned order = p.routing.geometry.flat ? term.choice.rank() * Warp::kSize : 0;
    key_ = p.routing.has_row(term.choice) ? order + lane() : kTaken;
  }

  [[nodiscard]] __device__ bool is_complete() const { return lanes_where(key_ != kTaken) == 0; }

  /// The next terms. Their lanes end with -1s.
  template <int kTerms>
  struct Batch {
    Array<int, kTerms> lanes;
    Array<float, kTerms> weights;
  };

  template <int kTerms>
  [[nodiscard]] __device__ __forceinline__ Batch<kTerms> take() {
    Batch<kTerms> batch;
#pragma unroll
    for (int index = 0; index < kTerms; ++index) {
      const unsigned least = Warp::reduce_min(key_);
      batch.lanes[index] = least == kTaken ? -1 : static_cast<int>(least % Warp::kSize);
      batch.weights[index] = from_lane(weight_, batch.lanes[index]);
      if (key_ == least) key_ = kTaken;
    }
    return batch;
  }

  template <int kTerms>
  __device__ __forceinline__ void add(const Batch<kTerms>& batch,
                                      const Array<Chunk, kTerms>& chunks) {
#pragma unroll
    for (int index = 0; index < kTerms; ++index) {
      if (batch.lanes[index] < 0) break;
      Lanes terms = unpack<T>(chunks[index]);
      if (weighted_) {
#pragma unroll
        for (float& term : terms.values) term *= batch.weights[index];
      }
#pragma unroll
      for (int at = 0; at < kCount; ++at) sums_[at] += terms[at];
    }
  }

  [[nodiscard]] __device__ Chunk rounded() const { return pack<T, Chunk>(sums_); }

 private:
  static constexpr unsigned kTaken = ~0U;
  static constexpr int kCount = kLanesIn<T, Chunk>;
  using Lanes = Array<float, kCount>;

  bool weighted_;
  float weight_;
  unsigned key_;  // Terms are added in the order of these.
  Lanes sums_{};
};

}  // namespace symmem::experts::on_gpu::combining
