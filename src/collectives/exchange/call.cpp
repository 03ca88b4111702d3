// The collectives that only move data.
#include <cstddef>

#include <symmem/group.hpp>

#include "base/fail.hpp"
#include "collectives/exchange/form.hpp"
#include "collectives/reduction/form.hpp"
#include "plan/exchange.hpp"
#include "runtime/calls/builder.hpp"
#include "runtime/calls/shares.hpp"

namespace symmem {
namespace {

using plan::Operation;
using plan::Partition;
using runtime::CallBuilder;
using runtime::Region;
using runtime::Shares;

/// Checks the operand that only the root has: one piece like `part` for each rank.
Operand locate_whole(const CallBuilder& builder, const Region& whole, const Region& part) {
  require_same_type(part, whole);
  require_count(whole, part.count * static_cast<std::size_t>(builder.size));
  in_place(part, whole, Partition::equal(part.bytes, builder.size)[builder.rank]);
  return builder.locate(whole);
}

}  // namespace

Algorithm Group::all_gather(AnyConstSpan input, AnySpan output, const AllGatherOptions& options) {
  return CallBuilder::perform(*this, Operation::all_gather, options, [&](CallBuilder& builder) {
    const Region in = Region::checked(input, "input");
    const Region out = Region::checked(output, "output");
    const Shares shares(builder, out, options.counts);
    shares.require_part(in, builder.rank);
    builder.elements(out.count, out.type);
    const plan::KernelId kernel =
        builder.choose(exchange::kKernels, options, {shares.partition().longest});

    builder.offer_input(in);
    builder.offer_output(out);
    if (kernel == plan::KernelId::multicast) {
      builder.require_multicast(builder.call.output, out, shares.partition());
    }
    const plan::Ranks all = builder.everyone();
    builder.submit<exchange::Form>().run(builder.call, {all, all, 0, shares.partition()});
  });
}

Algorithm Group::broadcast(AnySpan data, int root, const CopyOptions& options) {
  return CallBuilder::perform(*this, Operation::broadcast, options, [&](CallBuilder& builder) {
    const plan::Ranks sender = builder.root(root);
    const Region region = Region::checked(data, "data");
    builder.elements(region.count, region.type);
    const plan::KernelId kernel = builder.choose(exchange::kKernels, options, {region.bytes});

    builder.offer_input(region);
    builder.offer_output(region);
    const plan::Ranks all = builder.everyone();
    // In shared memory a two-shot is a reduction with one source.
    if (algorithm_of(kernel) == Algorithm::one_shot || kernel == plan::KernelId::two_shot_sliced) {
      builder.submit<exchange::Form>().run(builder.call,
                                           {sender, all, 0, Partition::whole(region.bytes)});
    } else {
      builder.submit<reduction::Form>().run(builder.call,
                                            {DataType::uint8, ReduceOp::bit_or, sender, all, all,
                                             Partition::balanced(region.bytes, builder.size)});
    }
  });
}

Algorithm Group::gather(AnyConstSpan input, AnySpan output, int root, const CopyOptions& options) {
  return CallBuilder::perform(*this, Operation::gather, options, [&](CallBuilder& builder) {
    const plan::Ranks receiver = builder.root(root);
    const Region in = Region::checked(input, "input");
    builder.elements(in.count, in.type);
    builder.choose(exchange::kKernels, options, {in.bytes});

    if (builder.rank == root) {
      builder.call.output = locate_whole(builder, Region::checked(output, "output"), in);
    }
    builder.offer_input(in);
    builder.submit<exchange::Form>().run(
        builder.call, {builder.everyone(), receiver, 0, Partition::equal(in.bytes, builder.size)});
  });
}

Algorithm Group::scatter(AnyConstSpan input, AnySpan output, int root, const CopyOptions& options) {
  return CallBuilder::perform(*this, Operation::scatter, options, [&](CallBuilder& builder) {
    const plan::Ranks sender = builder.root(root);
    const Region out = Region::checked(output, "output");
    builder.elements(out.count, out.type);
    builder.choose(exchange::kKernels, options, {out.bytes});

    if (builder.rank == root) {
      builder.call.input = locate_whole(builder, Region::checked(input, "input"), out);
    }
    builder.offer_output(out);
    builder.submit<exchange::Form>().run(
        builder.call, {sender, builder.everyone(), out.bytes, Partition::whole(out.bytes)});
  });
}

Algorithm Group::all_to_all(AnyConstSpan input, AnySpan output, const CopyOptions& options) {
  return CallBuilder::perform(*this, Operation::all_to_all, options, [&](CallBuilder& builder) {
    const Region in = Region::checked(input, "input");
    const Region out = Region::checked(output, "output");
    require_alike(in, out);
    const Shares shares(builder, in);
    builder.elements(in.count, in.type);
    builder.choose(exchange::kKernels, options, {shares.partition().longest});

    backend::Collective& call = builder.call;
    if (in_place(out, in)) {
      call.input = call.output = runtime::as_ordinary(builder.locate(in));
    } else {
      builder.offer_input(in);
      builder.offer_output(out);
    }
    const plan::Ranks all = builder.everyone();
    builder.submit<exchange::Form>().run(call,
                                         {all, all, shares.partition().stride, shares.partition()});
  });
}

}  // namespace symmem
