// The kernels of the fused norm, and the choice among them.
#include <optional>

#include <symmem/device/packet_layout.hpp>

#include "collectives/list.hpp"
#include "plan/kernel_table.hpp"

namespace symmem::rms_norm {
namespace {

using enum plan::KernelId;

constexpr plan::KernelRow kRows[] = {
    {.operation = plan::Operation::all_reduce_rms_norm,
     .piece = plan::Piece::whole,
     .host = {one_shot_staged, two_shot_staged, one_shot_direct, two_shot_direct},
     .gpu = {one_shot_ll, two_shot_ll, one_shot_bulk, two_shot_bulk, multicast},
     .islands = {one_shot_sliced, two_shot_sliced}},
};

/// The packet kernel is bound by instruction issue once its threads take a second item, which the
/// default grid does past this.
constexpr std::size_t kMostPacketBytes = 288 * kKiB;

/// The packet kernel that an all-reduce of as many packets would take, if that suits the norm.
std::optional<plan::KernelId> choose_packets(const plan::Target& target, const plan::Query& query) {
  const plan::Query sum{plan::Operation::all_reduce,
                        query.algorithm,
                        {device::padded_bytes(query.sizes.piece, query.sizes.rows)}};
  if (sum.sizes.piece > kMostPacketBytes) return {};
  const plan::KernelId kernel = wants_two_shot(target, sum)
                                    ? two_shot_on_gpu(target, sum.sizes)
                                    : one_shot_on_gpu(target, sum.sizes, plan::Piece::whole);
  if (is_ll(kernel) && can_run(target, kernel, query.sizes)) return kernel;
  return {};
}

/// The query's rows are tokens.
plan::KernelId choose(const plan::Target& target, const plan::Query& query) {
  const plan::Sizes all{query.sizes.piece * query.sizes.rows};
  const bool two_shot = wants_two_shot(target, {query.operation, query.algorithm, all});
  if (target.backend == plan::Backend::host) {
    return two_shot ? two_shot_on_host(target, all) : one_shot_on_host(target, all);
  }
  if (target.backend == plan::Backend::islands) return two_shot ? two_shot_sliced : one_shot_sliced;
  if (query.algorithm == Algorithm::multicast) return multicast;
  if (const auto packets = choose_packets(target, query)) return *packets;
  if (!two_shot) return one_shot_bulk;
  return gains_by_multicast(target, query) ? multicast : two_shot_bulk;
}

}  // namespace

const plan::KernelTable kKernels{kRows, &choose};

}  // namespace symmem::rms_norm
