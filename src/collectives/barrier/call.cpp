// The barrier of all ranks. On a channel it is one of the engine's signals, and no collective.
#include <symmem/group.hpp>

#include "base/fail.hpp"
#include "collectives/barrier/form.hpp"
#include "runtime/calls/builder.hpp"

namespace symmem {

void Group::barrier(const BarrierOptions& options) {
  using plan::Operation;
  using runtime::CallBuilder;

  const Operation operation = options.channel ? Operation::channel_barrier : Operation::barrier;
  CallBuilder::perform(*this, operation, options, [&](CallBuilder& builder) {
    if (options.channel) {
      require(options.tag == 0, "a barrier on a channel takes no tag");
      require(options.kernel.empty(), "a barrier on a channel takes no kernel");
      builder.channel(*options.channel);
      builder.submit().channel_barrier(builder.call, *options.channel);
    } else {
      builder.choose(barrier::kKernels, options, {});
      builder.submit<barrier::Form>().run(builder.call);
    }
  });
}

}  // namespace symmem
