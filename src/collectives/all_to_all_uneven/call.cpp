// The all-to-all whose pieces differ in size (all-to-allv), with counts on the device or the host.
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <symmem/group.hpp>

#include "base/fail.hpp"
#include "collectives/all_to_all_uneven/form.hpp"
#include "runtime/calls/builder.hpp"

namespace symmem {
namespace all_to_all_uneven {
namespace {

using runtime::CallBuilder;
using runtime::Region;

Region checked_counts(const CallBuilder& builder, AnyConstSpan span, std::string_view name) {
  const Region counts = Region::checked(span, name);
  require(counts.type == DataType::int64, name, " must be int64, not ", counts.type);
  require_count(counts, static_cast<std::size_t>(builder.size));
  return counts;
}

UnevenExchange check(CallBuilder& builder, const Region& in, const Region& out,
                     const DeviceCounts& counts) {
  const Region send = checked_counts(builder, counts.send, "counts.send");
  const Region received = checked_counts(builder, counts.received, "counts.received");
  require_disjoint(out, send);
  for (const Region* other : {&in, &send, &out}) require_disjoint(received, *other);
  return {.send_counts = reinterpret_cast<const std::int64_t*>(builder.address(send)),
          .received_counts = reinterpret_cast<std::int64_t*>(builder.address(received)),
          .input_count = in.count,
          .output_count = out.count};
}

void require_fit(const CallBuilder& builder, std::span<const std::size_t> counts,
                 std::string_view name, const Region& operand) {
  require(std::ssize(counts) == builder.size, name, " has ", counts.size(), " entries for ",
          builder.size, " ranks");
  std::size_t used = 0;
  for (std::size_t peer = 0; peer < counts.size(); ++peer) {
    require(counts[peer] <= operand.count - used, name, " for rank ", peer, " is ", counts[peer],
            ", which ends past the ", operand.name, "'s ", operand.count, " elements");
    used += counts[peer];
  }
}

UnevenExchange check(CallBuilder& builder, const Region& in, const Region& out,
                     const HostCounts& counts) {
  require_fit(builder, counts.send, "counts.send", in);
  require_fit(builder, counts.receive, "counts.receive", out);
  const int rank = builder.rank;
  if (counts.send[rank] != counts.receive[rank]) {
    fail(ErrorCode::mismatch, "rank ", rank, " sends itself ", counts.send[rank],
         " elements, but expects ", counts.receive[rank]);
  }
  builder.call.signature.detail = plan::kHostCounts;
  return {.input_count = in.count,
          .output_count = out.count,
          .host_send = counts.send,
          .host_receive = counts.receive};
}

template <class Counts>
Algorithm perform(Group& group, AnyConstSpan input, AnySpan output, const Counts& counts,
                  const CopyOptions& options) {
  return CallBuilder::perform(group, Form::kKey, options, [&](CallBuilder& builder) {
    const Region in = Region::checked(input, "input");
    const Region out = Region::checked(output, "output");
    require_same_type(in, out);
    require_disjoint(out, in);
    const UnevenExchange checked = check(builder, in, out, counts);
    builder.elements(0, in.type);
    builder.call.bytes = in.bytes;
    builder.choose(kKernels, options, {});

    builder.offer_input(in);
    builder.call.output = runtime::as_ordinary(builder.locate(out));  // No peer touches it.
    builder.submit<Form>().run(builder.call, checked);
  });
}

}  // namespace
}  // namespace all_to_all_uneven

Algorithm Group::all_to_all_uneven(AnyConstSpan input, AnySpan output, const DeviceCounts& counts,
                                   const CopyOptions& options) {
  return all_to_all_uneven::perform(*this, input, output, counts, options);
}

Algorithm Group::all_to_all_uneven(AnyConstSpan input, AnySpan output, const HostCounts& counts,
                                   const CopyOptions& options) {
  return all_to_all_uneven::perform(*this, input, output, counts, options);
}

}  // namespace symmem
