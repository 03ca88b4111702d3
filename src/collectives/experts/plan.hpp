// A router and its calls as plain values, which kernels can take as they are. The runtime has
// checked all of them. Pointers are to the device's memory, and aligned only to their elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include <symmem/attributes.hpp>
#include <symmem/data_type.hpp>
#include <symmem/options.hpp>

namespace symmem::experts {

/// The same on all ranks. `ranks * max_tokens * top_k`, with all padding, fits an `int32`.
struct Geometry {
  int ranks;
  int experts;
  int local_experts;
  int top_k;
  int max_tokens;
  int alignment;  // 1 if flat.
  bool flat;
  std::size_t row_bytes;    // The most that a row has ...
  std::size_t token_bytes;  // ... and the most that it has with its scales.

  /// How many counts a route has.
  [[nodiscard]] SYMMEM_HOST_DEVICE int bins() const { return flat ? ranks : local_experts; }
};

/// Where experts live. Local expert `e` of rank `r` is *slot* `r * local_experts + e`.
/// The addresses never change, and `set_map` rewrites the tables in stream order.
struct Map {
  const std::int32_t* first;  // Expert `e` has the slots from `first[e]` to `first[e + 1]`:
  const std::int32_t* slots;  // at least one, in ascending order.

  [[nodiscard]] SYMMEM_HOST_DEVICE int slot_of(int expert, int source, int token) const {
    const int begin = first[expert];
    const auto replicas = static_cast<unsigned>(first[expert + 1] - begin);
    return slots[begin + (replicas == 1 ? 0 : static_cast<unsigned>(source + token) % replicas)];
  }
};

/// One rank's route. Its storage is aligned to 16, and is not cleared before it is resolved. It
/// begins with `bins()` counts and `bins() + 1` offsets, and the rest is the form's. It holds no
/// address, since it may be copied.
///
/// `offsets[b + 1]` is `offsets[b] + counts[b]` rounded up to the alignment, the last one too.
struct RoutePlan {
  std::byte* storage;
  int tokens;
  bool resolves;  // This call resolves it, from the ids. Both halves say so, or neither.
  bool wide_ids;  // They are `int64`, not `int32`.
  const std::byte* ids;

  [[nodiscard]] SYMMEM_HOST_DEVICE std::int64_t id(std::size_t index) const {
    return wide_ids ? reinterpret_cast<const std::int64_t*>(ids)[index]
                    : reinterpret_cast<const std::int32_t*>(ids)[index];
  }
};

/// A transfer in halves is two calls with the same route, plan and kernel.
enum class Part : std::uint8_t { whole, send, receive };

/// The call's input is the tokens and its output the rows. The signature has a token's length and
/// type. A pointer to no elements may be null, so flags say which operands all ranks have.
struct Dispatch {
  std::size_t capacity;     // The rows that every output holds.
  std::size_t row_bytes;    // As they travel and arrive.
  std::size_t scale_bytes;  // For each row, given or found. 0 if there are none.
  /// A group's values are multiplied by `1 / fp8_scale(...).divisor`, as in a norm of factor 1.
  Quantization quantization;
  bool weighted;
  const std::byte* scales;  // Null with a quantization.
  std::byte* row_scales;
  const float* weights;
  float* row_weights;
  std::int32_t* row_experts;  // Null unless this rank wants them.
};

/// The call's input is the rows and its output the tokens. The signature has their length and type.
struct Combine {
  std::size_t capacity;  // The rows that every input holds.
  std::size_t row_bytes;
  bool has_values;
  const float* weights;  // Null unless this rank has them.
  const float* row_values;
  float* values;
};

}  // namespace symmem::experts
