// The collectives that only move data.
#include <cstdint>

#include <symmem/group.hpp>

#include "base/checked.hpp"
#include "base/fail.hpp"
#include "plan/exchange.hpp"
#include "runtime/calls/request.hpp"
#include "runtime/calls/shares.hpp"

namespace symmem {
namespace {

using plan::Operation;
using plan::Partition;
using runtime::Region;
using runtime::Request;
using runtime::Shares;

/// Checks the operand that only the root has: one piece like `part` for each rank.
Operand locate_whole(const Request& request, const Region& whole, const Region& part) {
  require_same_type(part, whole);
  require_count(whole, part.count * static_cast<std::size_t>(request.size));
  in_place(part, whole, Partition::equal(part.bytes, request.size)[request.rank]);
  return request.locate(whole);
}

Region checked_counts(const Request& request, AnyConstSpan span, std::string_view name) {
  const Region counts = Region::checked(span, name);
  require(counts.type == DataType::int64, name, " must be int64, not ", counts.type);
  require_count(counts, static_cast<std::size_t>(request.size));
  return counts;
}

}  // namespace

Algorithm Group::all_gather(AnyConstSpan input, AnySpan output, const AllGatherOptions& options) {
  return Request::perform(*this, Operation::all_gather, options, [&](Request& request) {
    const Region in = Region::checked(input, "input");
    const Region out = Region::checked(output, "output");
    const Shares shares(request, out, options.counts);
    shares.require_part(in, request.rank);
    request.elements(out.count, out.type);
    const Algorithm algorithm = request.choose(options.algorithm, out.bytes,
                                               {Algorithm::multicast, Algorithm::copy_engine});

    request.call.input = request.locate(in);
    request.call.output = request.locate(out);
    if (algorithm == Algorithm::multicast) {
      if (!shares.equal()) fail(ErrorCode::unsupported, "multicast needs equal counts");
      request.require_multicast(request.call.output, out, in.bytes);
    }
    const plan::Ranks all = request.everyone();
    request.submit().exchange(request.call, {all, all, 0, shares.partition()});
  });
}

Algorithm Group::broadcast(AnySpan data, int root, const CopyOptions& options) {
  return Request::perform(*this, Operation::broadcast, options, [&](Request& request) {
    const plan::Ranks sender = request.root(root);
    const Region region = Region::checked(data, "data");
    request.elements(region.count, region.type);
    const Algorithm algorithm =
        request.choose(options.algorithm, region.bytes, {Algorithm::two_shot});

    request.call.input = request.call.output = request.locate(region);
    const plan::Ranks all = request.everyone();
    if (algorithm == Algorithm::one_shot) {
      request.submit().exchange(request.call, {sender, all, 0, Partition::whole(region.bytes)});
    } else {
      request.submit().reduce(request.call, {DataType::uint8, ReduceOp::bit_or, sender, all, all,
                                             Partition::balanced(region.bytes, request.size)});
    }
  });
}

Algorithm Group::gather(AnyConstSpan input, AnySpan output, int root, const CopyOptions& options) {
  return Request::perform(*this, Operation::gather, options, [&](Request& request) {
    const plan::Ranks receiver = request.root(root);
    const Region in = Region::checked(input, "input");
    request.elements(in.count, in.type);
    request.choose(options.algorithm, in.bytes);

    if (request.rank == root) {
      request.call.output = locate_whole(request, Region::checked(output, "output"), in);
    }
    request.call.input = request.locate(in);
    request.submit().exchange(
        request.call, {request.everyone(), receiver, 0, Partition::equal(in.bytes, request.size)});
  });
}

Algorithm Group::scatter(AnyConstSpan input, AnySpan output, int root, const CopyOptions& options) {
  return Request::perform(*this, Operation::scatter, options, [&](Request& request) {
    const plan::Ranks sender = request.root(root);
    const Region out = Region::checked(output, "output");
    request.elements(out.count, out.type);
    request.choose(options.algorithm, out.bytes);

    if (request.rank == root) {
      request.call.input = locate_whole(request, Region::checked(input, "input"), out);
    }
    request.call.output = request.locate(out);
    request.submit().exchange(request.call,
                              {sender, request.everyone(), out.bytes, Partition::whole(out.bytes)});
  });
}

Algorithm Group::all_to_all(AnyConstSpan input, AnySpan output, const CopyOptions& options) {
  return Request::perform(*this, Operation::all_to_all, options, [&](Request& request) {
    const Region in = Region::checked(input, "input");
    const Region out = Region::checked(output, "output");
    require_alike(in, out);
    const Shares shares(request, in);
    request.elements(in.count, in.type);
    request.choose(options.algorithm, in.bytes);

    backend::Collective& call = request.call;
    if (in_place(out, in)) {
      call.input = call.output = runtime::as_ordinary(request.locate(in));
    } else {
      call.input = request.locate(in);
      call.output = request.locate(out);
    }
    const plan::Ranks all = request.everyone();
    request.submit().exchange(call, {all, all, shares.partition().stride, shares.partition()});
  });
}

Algorithm Group::all_to_all_uneven(AnyConstSpan input, AnySpan output, const DeviceCounts& counts,
                                   const CopyOptions& options) {
  return Request::perform(*this, Operation::all_to_all_uneven, options, [&](Request& request) {
    const Region in = Region::checked(input, "input");
    const Region out = Region::checked(output, "output");
    const Region send = checked_counts(request, counts.send, "counts.send");
    const Region received = checked_counts(request, counts.received, "counts.received");
    require_same_type(in, out);
    for (const Region* read : {&in, &send}) {
      require_disjoint(out, *read);
      require_disjoint(received, *read);
    }
    require_disjoint(received, out);
    request.elements(0, in.type);
    request.choose(options.algorithm, kMaxBytes);

    request.call.input = request.locate(in);
    request.call.output = request.locate(out);
    const backend::UnevenExchange exchange{
        reinterpret_cast<const std::int64_t*>(request.address(send)),
        reinterpret_cast<std::int64_t*>(request.address(received)), in.count, out.count};
    request.submit().exchange_uneven(request.call, exchange);
  });
}

}  // namespace symmem
