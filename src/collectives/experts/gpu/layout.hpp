// Where a router keeps things on a GPU: in a route's storage, and in its scratch.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/arithmetic.hpp>
#include <symmem/attributes.hpp>
#include <symmem/device/arch/parameters.hpp>

#include "collectives/experts/plan.hpp"

namespace symmem::experts::on_gpu {

inline constexpr unsigned kVectorBytes = 16;

/// The experts of all ranks, in the by-expert layout. Shared memory holds tables of them.
inline constexpr int kMostBuckets = 2048;

/// Where one of a token's top-k choices goes.
struct alignas(8) Choice {
  // On its rank. Only that rank knows it, and the token's own, for which it counts from that rank's
  // `RouteView::first_rows`.
  int row = 0;

  // Bit-fields would be taken apart as soon as they are loaded, which waits for the load.
  std::uint32_t bits = ~0U << kRankShift;

  SYMMEM_HOST_DEVICE static Choice of(int rank, unsigned expert, bool leads) {
    return {0, static_cast<unsigned>(rank) << kRankShift | (expert << 1 & kExpertBits) |
                   (leads ? 1 : 0)};
  }

  /// Negative for no expert.
  [[nodiscard]] SYMMEM_HOST_DEVICE int rank() const { return static_cast<int>(bits) >> kRankShift; }
  /// Among that rank's.
  [[nodiscard]] SYMMEM_HOST_DEVICE int expert() const {
    return static_cast<int>((bits & kExpertBits) >> 1);
  }
  /// Whether it is the token's first choice of that rank.
  [[nodiscard]] SYMMEM_HOST_DEVICE bool leads() const { return (bits & 1) != 0; }

  static constexpr int kRankShift = 24;
  static constexpr std::uint32_t kExpertBits = (1U << kRankShift) - 2;
};

struct alignas(kVectorBytes) RouteHead {
  std::uint32_t stamp;  // Tells a route of this router's, and of so many tokens, from other bytes.
  std::uint32_t call;   // The one that resolved it.
  unsigned rows;        // That this rank gets, with their padding.
  unsigned longest;     // The most tokens that a rank has.
};

/// Room for every choice of every rank: by rank, token and choice.
inline std::size_t all_choices(const Geometry& geometry) {
  return std::size_t{1} * geometry.ranks * geometry.max_tokens * geometry.top_k;
}

/// The parts of a route's storage.
struct RouteView {
  std::int32_t* counts;
  std::int32_t* offsets;
  RouteHead* head;
  Choice* choices;       // All of them.
  unsigned* tokens;      // By rank, as is the next.
  unsigned* first_rows;  // The row here from which that rank counts. Headers tell it.

  static RouteView at(const Geometry& geometry, std::byte* storage) {
    auto* counts = reinterpret_cast<std::int32_t*>(storage);
    auto* head = reinterpret_cast<RouteHead*>(storage + head_offset(geometry));
    auto* choices = reinterpret_cast<Choice*>(head + 1);
    auto* tokens = reinterpret_cast<unsigned*>(choices + all_choices(geometry));
    return {counts, counts + geometry.bins(), head, choices, tokens, tokens + geometry.ranks};
  }

  static std::size_t bytes(const Geometry& geometry) {
    return head_offset(geometry) + sizeof(RouteHead) + all_choices(geometry) * sizeof(Choice) +
           2 * sizeof(unsigned) * geometry.ranks;
  }

 private:
  static std::size_t head_offset(const Geometry& geometry) {
    return round_up((2 * geometry.bins() + 1) * sizeof(std::int32_t), sizeof(RouteHead));
  }
};

/// What a send leaves in the scratch for its receive. The host cannot see a graph's replay come
/// between the two, so whatever else uses the scratch clears it.
struct alignas(8) Sent {
  enum class Kind : std::uint32_t { nothing, dispatch, dispatch_in_place, combine };

  std::uint32_t route = 0;  // As `RouteHead::call`.
  Kind kind = Kind::nothing;
};

/// Offsets in a rank's scratch, which begins with a slot for each token of each rank.
struct ScratchLayout {
  explicit ScratchLayout(const Geometry& geometry)
      : slot_bytes(padded(geometry)),
        choices(geometry.max_tokens *
                larger<std::size_t>(geometry.ranks * slot_bytes, geometry.top_k * kVectorBytes)),
        weights(choices + all_choices(geometry) * sizeof(Choice)),
        sent(round_up(weights + all_choices(geometry) * sizeof(float), sizeof(Sent))),
        bytes(sent + sizeof(Sent)) {}

  std::size_t slot_bytes;
  std::size_t choices;  // All of them, on their way to a new route.
  std::size_t weights;  // One for each of those. A combine's values come back here.
  std::size_t sent;
  std::size_t bytes;

 private:
  /// A row and its scales are each whole vectors. Long slots begin at a line.
  static std::size_t padded(const Geometry& geometry) {
    const std::size_t bytes = round_up(geometry.token_bytes, kVectorBytes) + kVectorBytes;
    return bytes < kKiB ? bytes : round_up(bytes, arch::kLineBytes);
  }
};

}  // namespace symmem::experts::on_gpu
