// The collectives that `plan::Reduction` describes.
#include <symmem/group.hpp>

#include "base/fail.hpp"
#include "collectives/reduction/form.hpp"
#include "plan/reduction.hpp"
#include "runtime/calls/builder.hpp"
#include "runtime/calls/shares.hpp"

namespace symmem {
namespace {

using plan::Operation;
using plan::Partition;
using runtime::CallBuilder;
using runtime::Region;

/// Leaves the reduction of all inputs in the outputs of `receivers`.
void reduce_to(CallBuilder& builder, plan::Ranks receivers, std::size_t bytes, bool two_shot) {
  const plan::Signature& signature = builder.call.signature;
  const plan::Ranks all = builder.everyone();
  builder.submit<reduction::Form>().run(
      builder.call,
      {.type = signature.type,
       .op = signature.op,
       .sources = all,
       .owners = two_shot ? all : receivers,
       .destinations = two_shot ? receivers : plan::Ranks{},
       .slices = two_shot ? Partition::balanced(bytes, builder.size) : Partition::whole(bytes)});
}

void require_switch_can_reduce(DataType type, ReduceOp op) {
  if (!plan::switch_can_reduce(type, op)) {
    fail(ErrorCode::unsupported,
         "multicast takes the sum of float32, float16 or bfloat16, not the ", op, " of ", type);
  }
}

}  // namespace

Algorithm Group::all_reduce(AnyConstSpan input, AnySpan output, const ReduceOptions& options) {
  return CallBuilder::perform(*this, Operation::all_reduce, options, [&](CallBuilder& builder) {
    const Region in = Region::checked(input, "input");
    const Region out = Region::checked(output, "output");
    require_alike(in, out);
    const bool overwrites = in_place(out, in);
    builder.elements(in.count, in.type);
    builder.reduce_with(options.op, in.type);
    const Algorithm algorithm =
        algorithm_of(builder.choose(reduction::kKernels, options, {in.bytes}));

    backend::Collective& call = builder.call;
    if (algorithm != Algorithm::one_shot) {
      builder.offer_input(in);
      builder.offer_output(out);
    } else if (overwrites) {
      call.input = call.output = runtime::as_ordinary(builder.locate(in));
    } else {
      builder.offer_input(in);
      call.output = builder.locate(out);
    }
    bool two_shot = algorithm == Algorithm::two_shot;
    if (algorithm == Algorithm::multicast) {
      require_switch_can_reduce(in.type, options.op);
      builder.require_multicast(call.input, in, Partition::whole(in.bytes));
      // Without staging, the switch is sure to reach the output only if that is the input.
      two_shot = overwrites || builder.stages_multicast();
      builder.digest(two_shot ? 1 : 0);
    }
    reduce_to(builder, builder.everyone(), in.bytes, two_shot);
  });
}

Algorithm Group::reduce(AnyConstSpan input, AnySpan output, int root,
                        const ReduceOptions& options) {
  return CallBuilder::perform(*this, Operation::reduce, options, [&](CallBuilder& builder) {
    const plan::Ranks receiver = builder.root(root);
    const Region in = Region::checked(input, "input");
    builder.elements(in.count, in.type);
    builder.reduce_with(options.op, in.type);
    const Algorithm algorithm =
        algorithm_of(builder.choose(reduction::kKernels, options, {in.bytes}));

    builder.offer_input(in);
    if (builder.rank == root) {
      const Region out = Region::checked(output, "output");
      require_alike(in, out);
      builder.call.output = in_place(out, in) ? builder.call.input : builder.locate(out);
    }
    reduce_to(builder, receiver, in.bytes, algorithm == Algorithm::two_shot);
  });
}

Algorithm Group::reduce_scatter(AnyConstSpan input, AnySpan output,
                                const ReduceScatterOptions& options) {
  return CallBuilder::perform(*this, Operation::reduce_scatter, options, [&](CallBuilder& builder) {
    const Region in = Region::checked(input, "input");
    const Region out = Region::checked(output, "output");
    const runtime::Shares shares(builder, in, options.counts, options.rows);
    shares.require_part(out, builder.rank);
    builder.elements(in.count, in.type);
    builder.reduce_with(options.op, in.type);
    const std::size_t rows = in.count == 0 ? 1 : options.rows;
    const plan::KernelId kernel =
        builder.choose(reduction::kKernels, options, {shares.partition().longest, rows});

    builder.offer_input(in);
    builder.call.output = builder.locate(out);
    if (kernel == plan::KernelId::multicast) {
      require_switch_can_reduce(in.type, options.op);
      if (rows != 1) fail(ErrorCode::unsupported, "multicast takes one row, not ", rows);
      builder.require_multicast(builder.call.input, in, shares.partition());
    }
    builder.submit<reduction::Form>().run(builder.call, {.type = in.type,
                                                         .op = options.op,
                                                         .sources = builder.everyone(),
                                                         .owners = builder.everyone(),
                                                         .destinations = {},
                                                         .slices = shares.partition(),
                                                         .rows = rows});
  });
}

}  // namespace symmem
