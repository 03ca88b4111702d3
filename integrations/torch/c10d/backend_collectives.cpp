// Each of c10d's collectives as its inputs, its outputs and a body.
#include <algorithm>
#include <chrono>
#include <climits>
#include <exception>
#include <thread>
#include <utility>

#include "c10d/backend.hpp"
#include "c10d/collectives.hpp"
#include "c10d/cuda_work.hpp"
#include "c10d/registry.hpp"
#include "deadline.hpp"

namespace symmem::pytorch::distributed {
namespace {

using c10d::OpType;

Tensors joined(const Backend::Lists& lists) {
  Tensors all;
  for (const Tensors& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// Binds a body's arguments, all but the first.
template <class Body, class... Arguments>
std::function<void(const Invocation&)> bound(Body* body, const Arguments&... arguments) {
  return [=](const Invocation& call) { body(call, arguments...); };
}

/// Polls until `work` is done. Any thread may call it, because it does not release a failed call's
/// hold. The barrier does, when it raises the error.
void await_gpu(c10d::Work& work, Timeout timeout) {
  for (Deadline deadline(timeout);; std::this_thread::sleep_for(kGpuPause)) {
    const bool done = work.isCompleted();
    if (const std::exception_ptr fault = work.exception()) std::rethrow_exception(fault);
    if (done) return;
    if (!deadline.has_passed()) continue;
    throw Error(ErrorCode::timeout, c10::str("waited ", timeout.count(), " s for the GPU's work"));
  }
}

/// Clamps, so that a root that is out of range cannot wrap round to a valid one.
template <class Options>
int root_of(const Options& options) {
  return static_cast<int>(std::clamp<std::int64_t>(options.rootRank, INT_MIN, INT_MAX));
}

}  // namespace

WorkHandle Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  if (tensors.size() == 1 && tensors[0].is_sparse() && tensors[0].is_cpu() &&
      options.reduceOp.op_ == c10d::ReduceOp::SUM) {
    return submit({OpType::ALLREDUCE, {}, tensors, sum_sparse, /*takes_sparse=*/true}, options);
  }
  return submit({OpType::ALLREDUCE, {}, tensors, bound(all_reduce, options.reduceOp)}, options);
}

WorkHandle Backend::allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) {
  return allreduce(tensors, options);
}

WorkHandle Backend::allreduce_coalesced(Tensors& tensors,
                                        const c10d::AllreduceCoalescedOptions& options) {
  return allreduce(tensors, options);
}

WorkHandle Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  const auto body = bound(distributed::reduce, options.reduceOp, root_of(options));
  return submit({OpType::REDUCE, {}, tensors, body}, options);
}

WorkHandle Backend::reduce_scatter(Tensors& outputs, Lists& inputs,
                                   const c10d::ReduceScatterOptions& options) {
  const auto body = bound(reduce_scatter_list, options.reduceOp);
  return submit({OpType::REDUCE_SCATTER, joined(inputs), outputs, body}, options);
}

WorkHandle Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                         const c10d::ReduceScatterOptions& options) {
  const auto body = bound(distributed::reduce_scatter, options.reduceOp);
  return submit({OpType::_REDUCE_SCATTER_BASE, {input}, {output}, body}, options);
}

WorkHandle Backend::reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                    const c10d::ReduceScatterOptions& options) {
  const auto body = bound(distributed::reduce_scatter, options.reduceOp);
  return submit({OpType::COALESCED, inputs, outputs, body}, options);
}

WorkHandle Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  const auto body = bound(distributed::broadcast, root_of(options));
  return submit({OpType::BROADCAST, {}, tensors, body}, options);
}

WorkHandle Backend::allgather(Lists& outputs, Tensors& inputs,
                              const c10d::AllgatherOptions& options) {
  return submit({OpType::ALLGATHER, inputs, joined(outputs), all_gather_list}, options);
}

WorkHandle Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                    const c10d::AllgatherOptions& options) {
  return submit({OpType::_ALLGATHER_BASE, {input}, {output}, all_gather}, options);
}

WorkHandle Backend::allgather_coalesced(Lists& outputs, Tensors& inputs,
                                        const c10d::AllgatherOptions& options) {
  return submit({OpType::ALLGATHER_COALESCED, inputs, joined(outputs), all_gather_lists}, options);
}

WorkHandle Backend::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                    const c10d::AllgatherOptions& options) {
  return submit({OpType::COALESCED, inputs, outputs, all_gather}, options);
}

WorkHandle Backend::gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) {
  const auto body = bound(distributed::gather, root_of(options));
  return submit({OpType::GATHER, inputs, joined(outputs), body}, options);
}

WorkHandle Backend::gather_into_tensor(at::Tensor& output, at::Tensor& input,
                                       const c10d::GatherOptions& options) {
  const Tensors outputs = options.rootRank == rank_ ? Tensors{output} : Tensors();
  const auto body = bound(distributed::gather, root_of(options));
  return submit({OpType::GATHER, {input}, outputs, body}, options);
}

WorkHandle Backend::scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) {
  const auto body = bound(distributed::scatter, root_of(options));
  return submit({OpType::SCATTER, joined(inputs), outputs, body}, options);
}

WorkHandle Backend::alltoall_base(at::Tensor& output, at::Tensor& input, Splits& output_splits,
                                  Splits& input_splits, const c10d::AllToAllOptions& options) {
  const auto body = bound(all_to_all, input_splits, output_splits);
  return submit({OpType::ALLTOALL_BASE, {input}, {output}, body}, options);
}

WorkHandle Backend::alltoall(Tensors& outputs, Tensors& inputs,
                             const c10d::AllToAllOptions& options) {
  return submit({OpType::ALLTOALL, inputs, outputs, all_to_all_list}, options);
}

// Programs written for NCCL count on a barrier to wait for the current stream too.
WorkHandle Backend::barrier(const c10d::BarrierOptions& options) {
  WorkHandle queued;
  if (const auto gpu = find(kGpu)) {
    queued = for_the_program([&] {
      return gpu->start({OpType::BARRIER, {}, {}, [](const Invocation&) {}}, timeout_.load());
    });
  }
  const auto body = [queued](const Invocation& call) {
    if (queued) await_gpu(*queued, call.timeout);
    call.group.barrier(call.with<BarrierOptions>());
  };
  return submit({OpType::BARRIER, {}, {}, body}, options);
}

}  // namespace symmem::pytorch::distributed
