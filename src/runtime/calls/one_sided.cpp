// Put and get: copies to and from a peer's buffer, in which the peer takes no part.
#include <symmem/group.hpp>

#include "base/fail.hpp"
#include "runtime/buffer.hpp"
#include "runtime/calls/builder.hpp"

namespace symmem {
namespace {

using plan::Operation;
using runtime::CallBuilder;
using runtime::Region;

/// The place on `peer` that `mine`, in this rank's copy of a buffer, stands for.
Region on_peer(const CallBuilder& builder, Region mine, int peer) {
  builder.require_peer(peer);
  const int place = builder.group.place_of(peer);
  if (mine.bytes == 0) return mine;
  const runtime::Location location = builder.hold(mine);
  require(location.pin != nullptr, mine.name,
          " must lie within this rank's copy of a symmetric buffer of this group");
  mine.data = location.pin->copy_at(place) + location.operand.offset;
  return mine;
}

void copy(CallBuilder& builder, const Region& source, const Region& destination) {
  require_alike(source, destination);
  const bool moves = !in_place(destination, source) && source.bytes != 0;
  builder.elements(source.count, source.type);
  builder.submit();
  if (moves) {
    builder.group.device().copy(destination.data, source.data, source.bytes, builder.call.stream);
  }
}

}  // namespace

void Group::put(AnyConstSpan source, AnySpan destination, int peer, const PutOptions& options) {
  CallBuilder::perform(*this, Operation::put, options, [&](CallBuilder& builder) {
    if (options.signal) builder.channel(*options.signal);
    builder.has_kernel = options.signal.has_value();
    copy(builder, Region::checked(source, "source"),
         on_peer(builder, Region::checked(destination, "destination"), peer));
    if (options.signal) builder.group.engine().put_signal(builder.call, peer, *options.signal);
  });
}

void Group::get(AnyConstSpan source, AnySpan destination, int peer, const GetOptions& options) {
  CallBuilder::perform(*this, Operation::get, options, [&](CallBuilder& builder) {
    copy(builder, on_peer(builder, Region::checked(source, "source"), peer),
         Region::checked(destination, "destination"));
    builder.group.engine().confirm_read(builder.call);
    builder.group.require_healthy();
  });
}

}  // namespace symmem
