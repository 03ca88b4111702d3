#include "runtime/self_test/known_answers.hpp"

#include <bit>
#include <cmath>
#include <cstdint>

#include <symmem/arithmetic.hpp>
#include <symmem/router.hpp>

#include "base/fail.hpp"

namespace symmem::self_test {
namespace {

// Counts of elements. Neither fills whole vectors or packets.
constexpr std::size_t kFew = 4099;
constexpr std::size_t kMany = (std::size_t{1} << 20) + 4099;  // More than a group's packets hold.

void all_reduce(Trial& trial, std::string_view kernel) {
  const Span<float> output = trial.output(kFew);
  trial.group.all_reduce(trial.input(kFew), output, {.stream = trial.stream, .kernel = kernel});
  trial.expect(output, [&](std::size_t index) { return trial.sum(index); });
}

/// Sums of 448, which saturates, and of 1 from two ranks. Any other format than OCP's e4m3 differs.
void all_reduce_fp8(Trial& trial) {
  const auto repeat = [](std::uint32_t pair) {
    return [=](std::size_t) { return std::bit_cast<float>(pair << 16 | pair); };
  };
  const auto as_fp8 = [](Span<float> words) {
    return AnySpan(words.data(), words.size_bytes(), DataType::float8_e4m3);
  };
  const Span<float> input = trial.input(kFew, repeat(trial.rank < 2 ? 0x387E : 0x007E));
  const Span<float> output = trial.output(kFew);
  trial.group.all_reduce(as_fp8(input), as_fp8(output), {.stream = trial.stream});
  trial.expect(output, repeat(trial.size > 1 ? 0x407E : 0x387E));
}

void all_gather(Trial& trial, std::string_view kernel) {
  const std::size_t share = kFew / trial.size;
  const Span<float> output = trial.output(share * trial.size);
  trial.group.all_gather(trial.input(share), output, {.stream = trial.stream, .kernel = kernel});
  trial.expect(output, [&](std::size_t index) {
    return trial.value(static_cast<int>(index / share), index % share);
  });
}

void all_reduce_rms_norm(Trial& trial, std::string_view kernel) {
  constexpr std::size_t kWidth = 1096;
  constexpr std::size_t kCount = 3 * kWidth;
  const auto residual = [&](std::size_t index) { return trial.value(0, index + 1); };
  const auto weight = [&](std::size_t index) { return trial.value(0, index % kWidth + 2); };
  const auto total = [&](std::size_t index) { return trial.sum(index) + residual(index); };
  const Span<float> totals = trial.output(kCount);
  const Span<float> output = trial.output(kCount);
  trial.group.all_reduce_rms_norm({.input = trial.input(kCount),
                                   .residual = trial.input(kCount, residual),
                                   .weight = trial.input(kWidth, weight),
                                   .residual_out = totals,
                                   .output = output},
                                  {.stream = trial.stream, .kernel = kernel});

  std::vector<double> squares(kCount / kWidth);
  for (std::size_t index = 0; index < kCount; ++index)
    squares[index / kWidth] += std::pow(static_cast<double>(total(index)), 2);
  const auto norm = [&](std::size_t index) {
    return static_cast<float>(total(index) / std::sqrt(squares[index / kWidth] / kWidth) *
                              weight(index));
  };
  trial.expect(totals, total);
  trial.expect(output, norm, 2e-5F);
}

void all_to_all_uneven(Trial& trial, std::size_t count) {
  const std::size_t share = count / trial.size;
  const std::vector<std::size_t> counts(trial.size, share);
  const Span<float> output = trial.output(share * trial.size);
  trial.group.all_to_all_uneven(trial.input(output.size()), output, HostCounts{counts, counts},
                                {.stream = trial.stream});
  trial.expect(output, [&](std::size_t index) {
    return trial.value(static_cast<int>(index / share), trial.rank * share + index % share);
  });
}

/// Each rank has one expert, and token `t` goes to rank `t % size` and back.
void dispatch_and_combine(Trial& trial, std::size_t count) {
  constexpr std::size_t kHidden = 516;
  const std::size_t each = divide_up(count / kHidden, trial.size);
  const std::size_t tokens = each * trial.size;
  const Span<float> ids = trial.input(tokens, [&](std::size_t token) {
    return std::bit_cast<float>(static_cast<std::int32_t>(token % trial.size));
  });
  const Span<float> input = trial.input(tokens * kHidden);
  const Span<float> rows = trial.output(input.size());
  const Span<float> output = trial.output(input.size());

  Router router(trial.group, {.experts = trial.size,
                              .top_k = 1,
                              .hidden = kHidden,
                              .max_tokens = tokens,
                              .type = DataType::float32});
  const Span<float> storage = trial.output(divide_up(router.route_bytes(tokens), sizeof(float)));
  Route route = router.route({ids.data(), tokens, DataType::int32},
                             {reinterpret_cast<std::byte*>(storage.data()), storage.size_bytes(),
                              /*host_accessible=*/false});
  router.dispatch(route, {.tokens = input, .rows = rows}, {.stream = trial.stream});
  router.combine(route, {.rows = rows, .tokens = output}, {.stream = trial.stream});
  trial.expect(rows, [&](std::size_t index) {
    const std::size_t row = index / kHidden;
    const std::size_t token = row % each * trial.size + trial.rank;
    return trial.value(static_cast<int>(row / each), token * kHidden + index % kHidden);
  });
  trial.expect(output, [&](std::size_t index) { return trial.value(trial.rank, index); });
}

int next_rank(const Trial& trial) { return (trial.rank + 1) % trial.size; }
int previous_rank(const Trial& trial) { return (trial.rank + trial.size - 1) % trial.size; }

void expect_from_previous(Trial& trial, Span<float> received) {
  trial.expect(received,
               [&](std::size_t index) { return trial.value(previous_rank(trial), index); });
}

void send_recv(Trial& trial, std::size_t count) {
  const Span<float> received = trial.output(count);
  const Send send{trial.input(count), next_rank(trial)};
  const Recv receive{received, previous_rank(trial)};
  trial.group.send_recv({&send, 1}, {&receive, 1}, {.stream = trial.stream});
  expect_from_previous(trial, received);
}

void put_with_signal(Trial& trial) {
  const Span<float> received = trial.output(kFew);
  const Span<float> sent = trial.input(kFew);
  trial.group.barrier({.stream = trial.stream});
  trial.group.put(sent, received, next_rank(trial), {.signal = 0, .stream = trial.stream});
  trial.group.wait_signal(previous_rank(trial), {.stream = trial.stream});
  expect_from_previous(trial, received);
}

}  // namespace

std::vector<KnownAnswer> known_answers(const Group& group) {
  std::vector<KnownAnswer> answers;
  const auto add = [&](const std::string& name, const std::function<void(Trial&)>& run) {
    answers.push_back({concat(name, " in ordinary memory"), false, run});
    answers.push_back({concat(name, " in symmetric memory"), true, run});
  };
  const auto add_each_kernel = [&](std::string_view call, void (*run)(Trial&, std::string_view)) {
    for (const KernelInfo& kernel : group.kernels(call)) {
      if (kernel.algorithm == Algorithm::multicast) continue;
      add(concat(call, " by ", kernel.name), [=](Trial& trial) { run(trial, kernel.name); });
    }
  };
  // These kernels choose between packets and bulk themselves, by size.
  const auto add_each_size = [&](std::string_view call, void (*run)(Trial&, std::size_t)) {
    add(concat("a small ", call), [=](Trial& trial) { run(trial, kFew); });
    add(concat("a large ", call), [=](Trial& trial) { run(trial, kMany); });
  };

  add_each_kernel("all_reduce", all_reduce);
  add("all_reduce of fp8", all_reduce_fp8);
  add_each_kernel("all_gather", all_gather);
  add_each_kernel("all_reduce_rms_norm", all_reduce_rms_norm);
  add_each_size("all_to_all_uneven", all_to_all_uneven);
  add_each_size("dispatch and combine", dispatch_and_combine);
  add_each_size("send_recv", send_recv);
  answers.push_back({"a barrier, a put and a signal", true, put_with_signal});
  return answers;
}

}  // namespace symmem::self_test
