// Which kernel runs a call. All of it is pure, so every rank reaches the same answer, and tests can
// ask about any machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include <symmem/options.hpp>

#include "base/common_floats.hpp"
#include "plan/kernel_id.hpp"
#include "plan/signature.hpp"
#include "plan/target.hpp"

namespace symmem::plan {

class KernelSet {
 public:
  constexpr KernelSet(std::initializer_list<KernelId> kernels) {
    for (const KernelId kernel : kernels) bits_ |= bit(kernel);
  }

  [[nodiscard]] constexpr bool contains(KernelId kernel) const {
    return (bits_ & bit(kernel)) != 0;
  }

  /// Whether it has a kernel of this family.
  [[nodiscard]] bool offers(Algorithm algorithm) const;

  [[nodiscard]] std::vector<KernelId> members() const;

 private:
  static constexpr std::uint64_t bit(KernelId kernel) {
    static_assert(kKernelNames.size() <= 64);
    return std::uint64_t{1} << static_cast<unsigned>(kernel);
  }

  std::uint64_t bits_ = 0;
};

/// What one rank sends one peer in a one-shot: the whole message, or one rank's share of it.
enum class Piece : std::uint8_t { whole, share };

/// One operation's kernels on each back end.
struct KernelRow {
  Operation operation;
  Piece piece;
  KernelSet host;
  KernelSet gpu;
  KernelSet islands;

  [[nodiscard]] constexpr KernelSet on(Backend backend) const {
    if (backend == Backend::host) return host;
    return backend == Backend::gpu ? gpu : islands;
  }
};

/// The size of a call, as all of its ranks see it.
struct Sizes {
  std::size_t piece = 0;  // The most bytes of one row that a one-shot sends one peer.
  std::size_t rows = 1;
};

struct Query {
  Operation operation;
  Algorithm algorithm;
  Sizes sizes;
  DataType type = DataType::uint8;
  ReduceOp op = ReduceOp::sum;
};

/// The kernels of the operations that one folder of src/collectives holds.
struct KernelTable {
  std::span<const KernelRow> rows;

  /// The best kernel that can run the call. The query's algorithm is `automatic`, or one that the
  /// operation has on this target.
  KernelId (*choose)(const Target& target, const Query& query);

  /// The operation must be in the table.
  [[nodiscard]] const KernelRow& row(Operation operation) const;
};

/// The kernel for a call whose options force `query.algorithm`, `name` or both. Throws if they
/// contradict each other, or ask for what the target lacks or for a kernel that cannot run the
/// call.
KernelId select_forced(const KernelTable& table, const Target& target, const Query& query,
                       std::string_view name);

/// The kernel for any call.
inline KernelId select_kernel(const KernelTable& table, const Target& target, const Query& query,
                              std::string_view name = {}) {
  return query.algorithm == Algorithm::automatic && name.empty()
             ? table.choose(target, query)
             : select_forced(table, target, query, name);
}

/// Whether `kernel` has room for such a call. Only LL kernels have a limit.
bool can_run(const Target& target, KernelId kernel, const Sizes& sizes);

constexpr bool switch_can_reduce(DataType type, ReduceOp op) {
  return op == ReduceOp::sum && is_common_float(type);
}

/// As `Group::kernels` gives them.
std::vector<KernelInfo> list_kernels(const KernelRow& row, const Target& target);

// The parts of a `choose`.

/// Whether the query forces a two-shot, or leaves the choice open and is too large for a one-shot.
inline bool wants_two_shot(const Target& target, const Query& query) {
  if (query.algorithm != Algorithm::automatic) return query.algorithm == Algorithm::two_shot;
  const bool norm = query.operation == Operation::all_reduce_rms_norm;
  return query.sizes.piece > (norm ? target.thresholds.one_shot_norm : target.thresholds.one_shot);
}

/// Whether a sum that would be `two_shot_bulk` is left to the switch. Of n bytes on W ranks, that
/// kernel takes 2n(W - 1)/W over each GPU's links, and the switch n + n/W in as many crossings,
/// which is less from 4 ranks on.
inline bool gains_by_multicast(const Target& target, const Query& query) {
  return target.multicast && target.ranks >= 4 && query.algorithm == Algorithm::automatic &&
         switch_can_reduce(query.type, query.op);
}

/// The LL kernel while it has room and the thresholds favour it, and otherwise the bulk one.
KernelId one_shot_on_gpu(const Target& target, const Sizes& sizes, Piece piece);
KernelId two_shot_on_gpu(const Target& target, const Sizes& sizes);

/// The staged kernel while the thresholds favour it, and otherwise the direct one.
inline KernelId one_shot_on_host(const Target& target, const Sizes& sizes) {
  return sizes.piece * sizes.rows <= target.thresholds.one_shot_packets ? KernelId::one_shot_staged
                                                                        : KernelId::one_shot_direct;
}
inline KernelId two_shot_on_host(const Target& target, const Sizes& sizes) {
  return sizes.piece <= target.thresholds.sliced_packets ? KernelId::two_shot_staged
                                                         : KernelId::two_shot_direct;
}

}  // namespace symmem::plan
