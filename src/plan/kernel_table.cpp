#include "plan/kernel_table.hpp"

#include <algorithm>
#include <limits>
#include <string>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "plan/ll_capacity.hpp"
#include "plan/partition.hpp"

namespace symmem::plan {
namespace {

std::string_view describe_backend(Backend backend) {
  if (backend == Backend::host) return "on the host";
  return backend == Backend::gpu ? "on a GPU" : "in a group of several islands";
}

/// The names of the kernels that satisfy `keep`, with commas between them.
template <class Keep>
std::string join_names(KernelSet kernels, const Keep& keep) {
  std::string names;
  for (const KernelId kernel : kernels.members()) {
    if (keep(kernel)) names += concat(names.empty() ? "" : ", ", kernel);
  }
  return names;
}

std::string join_names(KernelSet kernels) {
  return join_names(kernels, [](KernelId) { return true; });
}

/// `none` if the text names no kernel. It is normalised only if it must be, which allocates.
KernelId find_kernel(std::string_view text) {
  const auto find = [](std::string_view name) {
    const auto* found = std::ranges::find(kKernelNames, name, &KernelName::text);
    return found != kKernelNames.end() ? found->id : KernelId::none;
  };
  const KernelId exact = find(text);
  return exact != KernelId::none ? exact : find(normalized(text));
}

void require_algorithm(const KernelRow& row, Backend backend, Algorithm algorithm) {
  if (row.on(backend).offers(algorithm)) return;
  if (!row.gpu.offers(algorithm)) {
    fail(ErrorCode::unsupported, "this collective has no ", algorithm, " algorithm");
  }
  if (backend == Backend::host) {
    fail(ErrorCode::unsupported, "the ", algorithm, " algorithm needs a CUDA device");
  }
  fail(ErrorCode::unsupported, "a group of several islands has no ", algorithm, " algorithm");
}

KernelId checked_kernel(KernelSet kernels, const Target& target, const Query& query,
                        std::string_view name) {
  const KernelId kernel = find_kernel(name);
  if (kernel == KernelId::none) {
    fail(ErrorCode::invalid_argument, in_quotes(name), " is not a kernel; use one of ",
         join_names(kernels));
  }
  if (!kernels.contains(kernel)) {
    fail(ErrorCode::unsupported, "this collective has no ", kernel, " kernel ",
         describe_backend(target.backend), "; use one of ", join_names(kernels));
  }
  if (query.algorithm != Algorithm::automatic && query.algorithm != algorithm_of(kernel)) {
    fail(ErrorCode::invalid_argument, "the kernel ", kernel, " is ", algorithm_of(kernel),
         ", but the algorithm is ", query.algorithm, "; leave the algorithm out, or use one of ",
         join_names(kernels,
                    [&](KernelId other) { return algorithm_of(other) == query.algorithm; }));
  }
  if (!can_run(target, kernel, query.sizes)) {
    fail(ErrorCode::unsupported, "this call is too large for the kernel ", kernel, " at ",
         target.ranks, " ranks; use one of ",
         join_names(kernels, [&](KernelId other) { return can_run(target, other, query.sizes); }));
  }
  return kernel;
}

/// The largest `Sizes::piece` of one row that an LL kernel has room for.
std::size_t largest_piece(const Target& target, KernelId kernel) {
  std::size_t largest = 0;
  for (std::size_t step = std::size_t{1} << Signature::kCountBits; step != 0; step /= 2) {
    if (can_run(target, kernel, {largest + step})) largest += step;
  }
  return largest;
}

}  // namespace

bool KernelSet::offers(Algorithm algorithm) const {
  return std::ranges::any_of(kKernelNames, [&](const KernelName& name) {
    return contains(name.id) && name.algorithm == algorithm;
  });
}

std::vector<KernelId> KernelSet::members() const {
  std::vector<KernelId> kernels;
  for (const KernelName& name : kKernelNames) {
    if (contains(name.id)) kernels.push_back(name.id);
  }
  return kernels;
}

const KernelRow& KernelTable::row(Operation operation) const {
  return *std::ranges::find(rows, operation, &KernelRow::operation);
}

KernelId select_forced(const KernelTable& table, const Target& target, const Query& query,
                       std::string_view name) {
  if (query.algorithm != Algorithm::automatic) {
    require(query.algorithm <= Algorithm::copy_engine, "unknown algorithm ",
            static_cast<int>(query.algorithm));
    require_algorithm(table.row(query.operation), target.backend, query.algorithm);
  }
  if (name.empty() || name == "automatic") return table.choose(target, query);
  return checked_kernel(table.row(query.operation).on(target.backend), target, query, name);
}

bool can_run(const Target& target, KernelId kernel, const Sizes& sizes) {
  if (!is_ll(kernel)) return true;
  if (kernel == KernelId::one_shot_ll) return ll_fits(target.ranks, sizes.piece, sizes.rows, false);
  const auto slices =
      Partition::balanced(device::padded_bytes(sizes.piece, sizes.rows), target.ranks);
  return ll_fits(target.ranks, slices.longest, 1, true);
}

std::vector<KernelInfo> list_kernels(const KernelRow& row, const Target& target) {
  const auto pieces = static_cast<std::size_t>(row.piece == Piece::share ? target.ranks : 1);
  std::vector<KernelInfo> kernels;
  for (const auto& [kernel, name, algorithm] : kKernelNames) {
    if (!row.on(target.backend).contains(kernel)) continue;
    kernels.push_back({name, algorithm,
                       is_ll(kernel) ? largest_piece(target, kernel) * pieces
                                     : std::numeric_limits<std::size_t>::max()});
  }
  return kernels;
}

KernelId one_shot_on_gpu(const Target& target, const Sizes& sizes, Piece piece) {
  const std::size_t limit = piece == Piece::share ? longest_share(target.thresholds, target.ranks)
                                                  : target.thresholds.one_shot_packets;
  return sizes.piece * sizes.rows <= limit && can_run(target, KernelId::one_shot_ll, sizes)
             ? KernelId::one_shot_ll
             : KernelId::one_shot_bulk;
}

KernelId two_shot_on_gpu(const Target& target, const Sizes& sizes) {
  const std::size_t limit =
      target.thresholds.sliced_packets / static_cast<std::size_t>(target.ranks);
  return Partition::balanced(sizes.piece, target.ranks).longest <= limit &&
                 can_run(target, KernelId::two_shot_ll, sizes)
             ? KernelId::two_shot_ll
             : KernelId::two_shot_bulk;
}

}  // namespace symmem::plan
