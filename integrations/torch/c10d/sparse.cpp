// The sum of sparse tensors. Every rank gathers all the entries and adds them up alike.
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/empty.h>
#include <c10/util/hash.h>

#include "c10d/collectives.hpp"
#include "c10d/staging.hpp"
#include "c10d/tags.hpp"
#include "errors.hpp"

namespace symmem::pytorch::distributed {
namespace {

/// How many entries each rank has.
std::vector<std::size_t> count_entries(const Invocation& call, const at::Tensor& sparse) {
  struct Header {
    std::size_t entries;
    std::size_t shape;
  };
  const Header mine{static_cast<std::size_t>(sparse._nnz()),
                    c10::get_hash(sparse.sizes().vec(), sparse.sparse_dim(),
                                  static_cast<int>(sparse.scalar_type()))};
  std::vector<Header> all(call.group.size());
  call.group.all_gather(
      std::as_bytes(std::span(&mine, 1)), std::as_writable_bytes(std::span(all)),
      call.with(AllGatherOptions{.tag = collective_tag({}, Variant::sparse_sum)}));

  std::vector<std::size_t> entries;
  for (int peer = 0; peer < std::ssize(all); ++peer) {
    if (all[peer].shape != mine.shape) {
      throw Error(ErrorCode::mismatch,
                  c10::str(rank_name(call.group.global_ranks(), peer),
                           "'s sparse tensor is not like this rank's, of ", sparse.scalar_type(),
                           " with sizes ", sparse.sizes(), " and ", sparse.sparse_dim(),
                           " sparse dimensions"),
                  peer);
    }
    entries.push_back(all[peer].entries);
  }
  return entries;
}

/// Every rank's `rows`, in rank order. `counts` says how many each has.
at::Tensor gather_rows(const Invocation& call, const at::Tensor& rows,
                       std::vector<std::size_t> counts) {
  std::vector<std::int64_t> sizes = rows.sizes().vec();
  sizes.front() = 0;
  for (const std::size_t count : counts) sizes.front() += static_cast<std::int64_t>(count);
  at::Tensor all = at::empty(sizes, rows.options());
  const std::size_t row = sizes.front() == 0 ? 0 : payload_count(all) / sizes.front();
  for (std::size_t& count : counts) count *= row;
  const at::Tensor mine = readable(rows);
  call.group.all_gather(payload(mine), payload(all), call.with(AllGatherOptions{.counts = counts}));
  return all;
}

}  // namespace

void sum_sparse(const Invocation& call) {
  const at::Tensor& tensor = only(call.outputs);
  const at::Tensor mine = tensor.coalesce();
  const std::vector<std::size_t> entries = count_entries(call, mine);
  const at::Tensor indices = gather_rows(call, mine._indices().t(), entries).t();
  const at::Tensor values = gather_rows(call, mine._values(), entries);
  tensor.copy_(
      at::_sparse_coo_tensor_unsafe(indices, values, tensor.sizes(), tensor.options()).coalesce());
}

}  // namespace symmem::pytorch::distributed
