// The calls that move no data.
#include <symmem/group.hpp>

#include "base/fail.hpp"
#include "runtime/calls/builder.hpp"

namespace symmem {

using plan::Operation;
using runtime::CallBuilder;

void Group::barrier(const BarrierOptions& options) {
  const Operation operation = options.channel ? Operation::channel_barrier : Operation::barrier;
  CallBuilder::perform(*this, operation, options, [&](CallBuilder& builder) {
    if (options.channel) {
      require(options.tag == 0, "a barrier on a channel takes no tag");
      builder.channel(*options.channel);
      builder.submit().channel_barrier(builder.call, *options.channel);
    } else {
      builder.call.signature.algorithm = Algorithm::one_shot;
      builder.submit().barrier(builder.call);
    }
  });
}

void Group::put_signal(int peer, const SignalOptions& options) {
  CallBuilder::perform(*this, Operation::put_signal, options, [&](CallBuilder& builder) {
    builder.require_peer(peer);
    builder.channel(options.channel);
    builder.submit().put_signal(builder.call, peer, options.channel);
  });
}

void Group::wait_signal(int peer, const SignalOptions& options) {
  CallBuilder::perform(*this, Operation::wait_signal, options, [&](CallBuilder& builder) {
    builder.require_peer(peer);
    builder.channel(options.channel);
    builder.submit().wait_signal(builder.call, peer, options.channel);
  });
}

}  // namespace symmem
