#include "bench/layout.hpp"
#include "bench/workloads.hpp"

namespace symmem::cli {
namespace {

struct Hop {
  AnySpan input;
  AnySpan output;
  int previous;
  int next;
};

/// `move(hop, stream)` brings the previous rank's input to this rank's output. A one-sided
/// operation names the region that it reaches on a peer, which is then always symmetric.
template <class Move>
Workload ring(Testbed& testbed, std::size_t count, std::optional<Region> remote, Move move) {
  const Request& request = testbed.request();
  const int rank = testbed.group().rank();
  const int size = testbed.group().size();
  const auto region = [&](Region which) {
    return testbed.memory(which, count, request.type, request.symmetric || which == remote);
  };
  const Hop hop{.input = region(Region::input),
                .output = region(Region::output),
                .previous = (rank + size - 1) % size,
                .next = (rank + 1) % size};
  const Inputs inputs = inputs_for(testbed);
  return {.count = count,
          .inputs = {{hop.input, inputs.of(rank)}},
          .outputs = {{hop.output, inputs.of(hop.previous)}},
          .call = [=](Selection selection, StreamView stream) {
            move(hop, stream);
            return selection.algorithm;
          }};
}

/// `await(hop, stream)` returns once the previous rank's `put` has arrived.
template <class Await>
Workload relay(Testbed& testbed, std::size_t count, Await await) {
  const AnySpan inbox = testbed.memory(Region::residual, count, testbed.request().type, true);
  return ring(testbed, count, {}, [=, &group = testbed.group()](const Hop& hop, StreamView stream) {
    group.put(hop.input, inbox, hop.next, {.stream = stream});
    await(hop, stream);
    group.device().copy(hop.output.data, inbox.data, count * size_of(inbox.type), stream);
  });
}

}  // namespace

Workload send_recv(Testbed& testbed, std::size_t count) {
  return ring(testbed, count, {}, [&group = testbed.group()](const Hop& hop, StreamView stream) {
    const Send send{.data = hop.input, .peer = hop.next};
    const Recv receive{.data = hop.output, .peer = hop.previous};
    group.send_recv({&send, 1}, {&receive, 1}, {.stream = stream});
  });
}

Workload send(Testbed& testbed, std::size_t count) {
  Group& group = testbed.group();
  if (group.size() == 1) return send_recv(testbed, count);
  Workload workload = ring(testbed, count, {}, [&group](const Hop& hop, StreamView stream) {
    if (group.rank() == 0) group.send(hop.input, hop.next, {.stream = stream});
    if (group.rank() == 1) group.recv(hop.output, hop.previous, {.stream = stream});
  });
  if (group.rank() != 1) workload.outputs.clear();
  return workload;
}

Workload put(Testbed& testbed, std::size_t count) {
  return ring(testbed, count, Region::output,
              [&group = testbed.group()](const Hop& hop, StreamView stream) {
                group.put(hop.input, hop.output, hop.next, {.signal = 0, .stream = stream});
                group.wait_signal(hop.previous, {.channel = 0, .stream = stream});
              });
}

Workload put_from(int sender, Testbed& testbed, std::size_t count) {
  Group& group = testbed.group();
  const int receiver = (sender + 1) % group.size();
  Workload workload =
      ring(testbed, count, Region::output, [=, &group](const Hop& hop, StreamView stream) {
        if (group.rank() == sender)
          group.put(hop.input, hop.output, receiver, {.signal = 0, .stream = stream});
        if (group.rank() == receiver) group.wait_signal(sender, {.channel = 0, .stream = stream});
      });
  if (group.rank() != receiver) workload.outputs.clear();
  return workload;
}

Workload relay_by_signal(Testbed& testbed, std::size_t count) {
  return relay(testbed, count, [&group = testbed.group()](const Hop& hop, StreamView stream) {
    group.put_signal(hop.next, {.channel = kMaxChannels - 1, .stream = stream});
    group.wait_signal(hop.previous, {.channel = kMaxChannels - 1, .stream = stream});
  });
}

Workload relay_by_barrier(Testbed& testbed, std::size_t count) {
  return relay(testbed, count, [&group = testbed.group()](const Hop& /*hop*/, StreamView stream) {
    group.barrier({.channel = 1, .stream = stream});
  });
}

Workload get(Testbed& testbed, std::size_t count) {
  return ring(testbed, count, Region::input,
              [&group = testbed.group()](const Hop& hop, StreamView stream) {
                group.get(hop.input, hop.output, hop.previous, {.stream = stream});
              });
}

Workload copy(Testbed& testbed, std::size_t count) {
  const AnySpan input = operand(testbed, Region::input, count);
  const AnySpan output = operand(testbed, Region::output, count);
  const SharedPattern data = inputs_for(testbed).of(testbed.group().rank());
  return {.count = count,
          .inputs = {{input, data}},
          .outputs = {{output, data}},
          .call = [=, device = testbed.group().device()](Selection selection, StreamView stream) {
            device.copy(output.data, input.data, count * size_of(input.type), stream);
            return selection.algorithm;
          }};
}

Workload barrier(Testbed& testbed, std::size_t /*count*/) {
  return {.call = [&group = testbed.group()](Selection selection, StreamView stream) {
    group.barrier({.stream = stream, .kernel = selection.kernel});
    return selection.algorithm;
  }};
}

}  // namespace symmem::cli
