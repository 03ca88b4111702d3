// PyTorch's collectives in terms of symmem's, the same for every device. Those that pair inputs
// with outputs take any number of pairs, and so are also the coalesced forms.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "c10d/operation.hpp"

namespace symmem::pytorch::distributed {

void all_reduce(const Invocation& call, const c10d::ReduceOp& op);
/// The output is one COO tensor on the CPU.
void sum_sparse(const Invocation& call);
void reduce(const Invocation& call, const c10d::ReduceOp& op, int root);
void reduce_scatter(const Invocation& call, const c10d::ReduceOp& op);
void reduce_scatter_list(const Invocation& call, const c10d::ReduceOp& op);

void broadcast(const Invocation& call, int root);
void all_gather(const Invocation& call);
void all_gather_list(const Invocation& call);
/// The outputs are all of rank 0's inputs, then all of rank 1's, and so on.
void all_gather_lists(const Invocation& call);
/// The root's outputs may be one tensor or several.
void gather(const Invocation& call, int root);
void scatter(const Invocation& call, int root);
/// The splits are in rows. None means equal shares.
void all_to_all(const Invocation& call, at::IntArrayRef input_splits,
                at::IntArrayRef output_splits);
void all_to_all_list(const Invocation& call);

}  // namespace symmem::pytorch::distributed
