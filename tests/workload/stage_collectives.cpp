#include <cmath>
#include <optional>
#include <vector>

#include "workload/stage.hpp"

namespace symmem::test {
namespace {

/// Each rank's part of a row.
struct Shares {
  Shares(const Stage& stage, bool uneven) {
    for (int rank = 0; rank < stage.size; ++rank) {
      const std::size_t share = uneven ? stage.uneven_count('u', rank) : stage.call.count;
      if (uneven) counts.push_back(share);
      starts.push_back(starts.back() + share);
    }
  }

  [[nodiscard]] std::size_t count(int rank) const { return starts[rank + 1] - starts[rank]; }
  [[nodiscard]] std::size_t total() const { return starts.back(); }
  [[nodiscard]] Operand of(const Operand& whole, int rank) const {
    return whole.part(starts[rank], count(rank));
  }

  std::vector<std::size_t> counts;  // For the call: empty if they are equal.
  std::vector<std::size_t> starts = {0};
};

void allow_any_nan(Stage& stage, const Operand& result) {
  if (!is_float(result.type)) return;
  stage.arena.tolerate(result, [type = result.type](std::size_t, Bits expected, Bits found) {
    return std::isnan(decode(type, expected)) && std::isnan(decode(type, found));
  });
}

/// What a rank passes for an operand that only the root has: real memory, or nothing.
Operand root_only(const Stage& stage, const Operand& operand) {
  const bool passes =
      stage.rank == stage.call.root || stage.shared_random('r', stage.rank).one_in(2);
  return passes ? operand : Operand{};
}

CopyOptions copy_options(const Case& call, const CallOptions& how) {
  return {.algorithm = call.algorithm,
          .stream = how.stream,
          .timeout = how.timeout,
          .kernel = call.kernel};
}

}  // namespace

Staged stage_barrier(Stage& stage) {
  std::optional<int> channel;
  if (stage.call.kind == Kind::channel_barrier) channel = stage.shared_random().below(kMaxChannels);
  return {[channel, kernel = stage.call.kernel](Group& group, const CallOptions& how) {
    group.barrier({channel, how.stream, how.timeout, 0, kernel});
    return Algorithm::one_shot;
  }};
}

Staged stage_reduce(Stage& stage) {
  const Case& call = stage.call;
  const Operand input = stage.input(call.count);
  const Operand output = call.in_place ? input : stage.output(call.count);
  const bool to_all = call.kind == Kind::all_reduce;
  input.give(stage.tape(stage.rank), call.phase);
  if (to_all || stage.rank == call.root) {
    output.expect(stage.data.reduced(call.type, call.op), call.phase);
    allow_any_nan(stage, output);
  }
  return {[=, passed = root_only(stage, output)](Group& group, const CallOptions& how) {
            const ReduceOptions options{call.op, call.algorithm, how.stream, how.timeout,
                                        0,       call.kernel};
            return to_all ? group.all_reduce(input, output, options)
                          : group.reduce(input, passed, call.root, options);
          },
          output, call.in_place ? Operand{} : input};
}

Staged stage_reduce_scatter(Stage& stage) {
  const Case& call = stage.call;
  const Shares shares(stage, call.uneven);
  const std::size_t share = shares.count(stage.rank);
  const bool in_place = call.in_place && call.rows == 1;
  const Operand input = stage.input(call.rows * shares.total());
  const Operand output = in_place ? shares.of(input, stage.rank)
                                  : stage.output(call.rows * call.count).part(0, call.rows * share);
  input.give(stage.tape(stage.rank), call.phase);
  const Tape& reduced = stage.data.reduced(call.type, call.op);
  for (std::size_t row = 0; row < call.rows; ++row) {
    output.part(row * share, share)
        .expect(reduced, call.phase + row * shares.total() + shares.starts[stage.rank]);
  }
  allow_any_nan(stage, output);
  return {[=](Group& group, const CallOptions& how) {
            return group.reduce_scatter(input, output,
                                        {call.op, call.algorithm, shares.counts, call.rows,
                                         how.stream, how.timeout, 0, call.kernel});
          },
          output, in_place ? Operand{} : input};
}

Staged stage_gather(Stage& stage) {
  const Case& call = stage.call;
  const bool to_all = call.kind == Kind::all_gather;
  const Shares shares(stage, call.uneven && to_all);
  const Operand output = stage.output(shares.total());
  const Operand input = call.in_place ? shares.of(output, stage.rank)
                                      : stage.input(call.count).part(0, shares.count(stage.rank));
  input.give(stage.tape(stage.rank), call.phase);
  for (int sender = 0; sender < stage.size && (to_all || stage.rank == call.root); ++sender) {
    shares.of(output, sender).expect(stage.tape(sender), call.phase);
  }
  return {[=, passed = root_only(stage, output)](Group& group, const CallOptions& how) {
            return to_all ? group.all_gather(input, output,
                                             {call.algorithm, shares.counts, how.stream,
                                              how.timeout, 0, call.kernel})
                          : group.gather(input, passed, call.root, copy_options(call, how));
          },
          output, call.in_place ? Operand{} : input};
}

Staged stage_broadcast(Stage& stage) {
  const Case& call = stage.call;
  const Operand data = stage.output(call.count);
  const bool sends = stage.rank == call.root;
  if (sends) data.give(stage.tape(call.root), call.phase);
  data.expect(stage.tape(call.root), call.phase);
  return {[=](Group& group, const CallOptions& how) {
            return group.broadcast(data, call.root, copy_options(call, how));
          },
          data, sends ? data : Operand{}};
}

Staged stage_scatter(Stage& stage) {
  const Case& call = stage.call;
  const Shares shares(stage, false);
  const Operand input = stage.input(shares.total());
  const Operand output = call.in_place ? shares.of(input, stage.rank) : stage.output(call.count);
  input.give(stage.tape(stage.rank), call.phase);
  output.expect(stage.tape(call.root), call.phase + shares.starts[stage.rank]);
  return {[=, passed = root_only(stage, input)](Group& group, const CallOptions& how) {
            return group.scatter(passed, output, call.root, copy_options(call, how));
          },
          output, call.in_place ? Operand{} : input};
}

Staged stage_all_to_all(Stage& stage) {
  const Case& call = stage.call;
  const Shares shares(stage, false);
  const Operand input = stage.input(shares.total());
  const Operand output = call.in_place ? input : stage.output(shares.total());
  input.give(stage.tape(stage.rank), call.phase);
  for (int sender = 0; sender < stage.size; ++sender) {
    shares.of(output, sender).expect(stage.tape(sender), call.phase + shares.starts[stage.rank]);
  }
  return {[=](Group& group, const CallOptions& how) {
            return group.all_to_all(input, output, copy_options(call, how));
          },
          output, call.in_place ? Operand{} : input};
}

Staged stage_all_to_all_uneven(Stage& stage) {
  const Case& call = stage.call;
  const auto ranks = static_cast<std::size_t>(stage.size);
  Operand input = stage.input(ranks * call.count);
  Operand output = stage.output(ranks * call.count);
  const Operand send = stage.take("counts.send", ranks, DataType::int64, 0);
  const Operand received = stage.take("counts.received", ranks, DataType::int64, 0);
  input.give(stage.tape(stage.rank), call.phase);

  // Device counts are data, so they change with the phase. A graph keeps its host counts.
  const auto count = [&](int from, int to) {
    return stage.uneven_count(call.host_counts ? 0 : call.phase, from, to);
  };
  std::vector<std::size_t> sends;
  std::vector<std::size_t> receives;
  std::size_t sent = 0;
  std::size_t filled = 0;
  for (int peer = 0; peer < stage.size; ++peer) {
    std::size_t skipped = 0;
    for (int earlier = 0; earlier < stage.rank; ++earlier) skipped += count(peer, earlier);
    output.part(filled, count(peer, stage.rank)).expect(stage.tape(peer), call.phase + skipped);
    send.give(peer, count(stage.rank, peer));
    if (!call.host_counts) store(received.expected, DataType::int64, peer, count(peer, stage.rank));
    sends.push_back(count(stage.rank, peer));
    receives.push_back(count(peer, stage.rank));
    sent += count(stage.rank, peer);
    filled += count(peer, stage.rank);
  }
  if (call.uneven) {  // The operands have no room to spare.
    input.count = sent;
    output.count = filled;
  }
  return {[=](Group& group, const CallOptions& how) {
            if (call.host_counts) {
              return group.all_to_all_uneven(input, output, HostCounts{sends, receives},
                                             copy_options(call, how));
            }
            return group.all_to_all_uneven(input, output, {send, received},
                                           copy_options(call, how));
          },
          output, input};
}

}  // namespace symmem::test
