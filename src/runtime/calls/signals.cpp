// Counting signals between two ranks.
#include <symmem/group.hpp>

#include "runtime/calls/builder.hpp"

namespace symmem {

using plan::Operation;
using runtime::CallBuilder;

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
