// The collectives that only move data.
#include <cstdint>

#include <symmem/group.hpp>

#include "base/checked.hpp"
#include "base/fail.hpp"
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

Region checked_counts(const CallBuilder& builder, AnyConstSpan span, std::string_view name) {
  const Region counts = Region::checked(span, name);
  require(counts.type == DataType::int64, name, " must be int64, not ", counts.type);
  require_count(counts, static_cast<std::size_t>(builder.size));
  return counts;
}

}  // namespace

Algorithm Group::all_gather(AnyConstSpan input, AnySpan output, const AllGatherOptions& options) {
  return CallBuilder::perform(*this, Operation::all_gather, options, [&](CallBuilder& builder) {
    const Region in = Region::checked(input, "input");
    const Region out = Region::checked(output, "output");
    const Shares shares(builder, out, options.counts);
    shares.require_part(in, builder.rank);
    builder.elements(out.count, out.type);
    const Algorithm algorithm = builder.choose(options.algorithm, out.bytes,
                                               {Algorithm::multicast, Algorithm::copy_engine});

    builder.call.input = builder.locate(in);
    builder.call.output = builder.locate(out);
    if (algorithm == Algorithm::multicast) {
      if (!shares.equal()) fail(ErrorCode::unsupported, "multicast needs equal counts");
      builder.require_multicast(builder.call.output, out, in.bytes);
    }
    const plan::Ranks all = builder.everyone();
    builder.submit().exchange(builder.call, {all, all, 0, shares.partition()});
  });
}

Algorithm Group::broadcast(AnySpan data, int root, const CopyOptions& options) {
  return CallBuilder::perform(*this, Operation::broadcast, options, [&](CallBuilder& builder) {
    const plan::Ranks sender = builder.root(root);
    const Region region = Region::checked(data, "data");
    builder.elements(region.count, region.type);
    const Algorithm algorithm =
        builder.choose(options.algorithm, region.bytes, {Algorithm::two_shot});

    builder.call.input = builder.call.output = builder.locate(region);
    const plan::Ranks all = builder.everyone();
    if (algorithm == Algorithm::one_shot) {
      builder.submit().exchange(builder.call, {sender, all, 0, Partition::whole(region.bytes)});
    } else {
      builder.submit().reduce(builder.call, {DataType::uint8, ReduceOp::bit_or, sender, all, all,
                                             Partition::balanced(region.bytes, builder.size)});
    }
  });
}

Algorithm Group::gather(AnyConstSpan input, AnySpan output, int root, const CopyOptions& options) {
  return CallBuilder::perform(*this, Operation::gather, options, [&](CallBuilder& builder) {
    const plan::Ranks receiver = builder.root(root);
    const Region in = Region::checked(input, "input");
    builder.elements(in.count, in.type);
    builder.choose(options.algorithm, in.bytes);

    if (builder.rank == root) {
      builder.call.output = locate_whole(builder, Region::checked(output, "output"), in);
    }
    builder.call.input = builder.locate(in);
    builder.submit().exchange(
        builder.call, {builder.everyone(), receiver, 0, Partition::equal(in.bytes, builder.size)});
  });
}

Algorithm Group::scatter(AnyConstSpan input, AnySpan output, int root, const CopyOptions& options) {
  return CallBuilder::perform(*this, Operation::scatter, options, [&](CallBuilder& builder) {
    const plan::Ranks sender = builder.root(root);
    const Region out = Region::checked(output, "output");
    builder.elements(out.count, out.type);
    builder.choose(options.algorithm, out.bytes);

    if (builder.rank == root) {
      builder.call.input = locate_whole(builder, Region::checked(input, "input"), out);
    }
    builder.call.output = builder.locate(out);
    builder.submit().exchange(builder.call,
                              {sender, builder.everyone(), out.bytes, Partition::whole(out.bytes)});
  });
}

Algorithm Group::all_to_all(AnyConstSpan input, AnySpan output, const CopyOptions& options) {
  return CallBuilder::perform(*this, Operation::all_to_all, options, [&](CallBuilder& builder) {
    const Region in = Region::checked(input, "input");
    const Region out = Region::checked(output, "output");
    require_alike(in, out);
    const Shares shares(builder, in);
    builder.elements(in.count, in.type);
    builder.choose(options.algorithm, in.bytes);

    backend::Collective& call = builder.call;
    if (in_place(out, in)) {
      call.input = call.output = runtime::as_ordinary(builder.locate(in));
    } else {
      call.input = builder.locate(in);
      call.output = builder.locate(out);
    }
    const plan::Ranks all = builder.everyone();
    builder.submit().exchange(call, {all, all, shares.partition().stride, shares.partition()});
  });
}

Algorithm Group::all_to_all_uneven(AnyConstSpan input, AnySpan output, const DeviceCounts& counts,
                                   const CopyOptions& options) {
  return CallBuilder::perform(
      *this, Operation::all_to_all_uneven, options, [&](CallBuilder& builder) {
        const Region in = Region::checked(input, "input");
        const Region out = Region::checked(output, "output");
        const Region send = checked_counts(builder, counts.send, "counts.send");
        const Region received = checked_counts(builder, counts.received, "counts.received");
        require_same_type(in, out);
        for (const Region* read : {&in, &send}) {
          require_disjoint(out, *read);
          require_disjoint(received, *read);
        }
        require_disjoint(received, out);
        builder.elements(0, in.type);
        builder.choose(options.algorithm, kMaxBytes);

        builder.call.input = builder.locate(in);
        builder.call.output = builder.locate(out);
        const backend::UnevenExchange exchange{
            reinterpret_cast<const std::int64_t*>(builder.address(send)),
            reinterpret_cast<std::int64_t*>(builder.address(received)), in.count, out.count};
        builder.submit().exchange_uneven(builder.call, exchange);
      });
}

}  // namespace symmem
