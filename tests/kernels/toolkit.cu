// Collectives that a user writes on the toolkit. launch.cpp has the checks that need no GPU.

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <functional>
#include <vector>

#include <symmem/tuning.hpp>

#include "examples/kernels/all_reduce_bias_relu.cuh"
#include "harness/errors.hpp"
#include "harness/suite.hpp"
#include "workload/cuda.hpp"
#include "workload/random.hpp"

namespace symmem::test::toolkit {
namespace {

using Floats = std::vector<float>;

/// Their sum depends on the order.
Floats random_floats(std::size_t count, int rank, int key) {
  Random random(suite_seed(), rank, key);
  Floats values(count);
  for (float& value : values) {
    const auto significand = static_cast<float>(random.below(1 << 24) - (1 << 23));
    value = std::ldexp(significand, -20 - random.below(8));
  }
  return values;
}

Floats sum_of_ranks(std::size_t count, int ranks, int key) {
  Floats sum = random_floats(count, 0, key);
  for (int rank = 1; rank < ranks; ++rank) {
    const Floats values = random_floats(count, rank, key);
    for (std::size_t at = 0; at < count; ++at) sum[at] += values[at];
  }
  return sum;
}

/// Where a rank keeps an operand.
struct Place {
  bool symmetric = false;
  std::size_t offset = 0;  // In elements.
};

/// `count` floats, with poison on both sides.
class Guarded {
 public:
  /// Collective.
  Guarded(Rank& rank, Group& group, std::size_t count)
      : rank_(rank),
        count_(count),
        buffer_(group.allocate((count + 2 * kMargin) * sizeof(float))),
        memory_(rank.device().allocate(buffer_.size())) {
    set({});
  }

  void move_to(Place place) {
    place_ = place;
    set({});
  }

  [[nodiscard]] Span<float> span() const { return whole().subspan(start(), count_); }

  /// Poisons what `values` leave.
  void set(const Floats& values) {
    const Floats all = image(values);
    rank_.device().copy(whole().data(), all.data(), buffer_.size(), rank_.stream());
    rank_.stream().synchronize();
  }

  [[nodiscard]] testing::AssertionResult holds(const Floats& values) const {
    const Floats wanted = image(values);
    Floats found(wanted.size());
    rank_.device().copy(found.data(), whole().data(), buffer_.size(), rank_.stream());
    rank_.stream().synchronize();
    for (std::size_t at = 0; at < found.size(); ++at) {
      if (std::bit_cast<std::uint32_t>(found[at]) != std::bit_cast<std::uint32_t>(wanted[at])) {
        return testing::AssertionFailure()
               << "element " << static_cast<std::ptrdiff_t>(at - start()) << " of " << count_
               << " is " << found[at] << ", not " << wanted[at];
      }
    }
    return testing::AssertionSuccess();
  }

 private:
  static constexpr std::size_t kMargin = 64;
  static constexpr float kPoison = -1e30F;

  [[nodiscard]] std::size_t start() const { return kMargin + place_.offset; }
  [[nodiscard]] Span<float> whole() const {
    return place_.symmetric ? buffer_.local<float>() : memory_.span<float>();
  }

  [[nodiscard]] Floats image(const Floats& values) const {
    Floats all(count_ + 2 * kMargin, kPoison);
    std::ranges::copy(values, all.data() + start());
    return all;
  }

  Rank& rank_;
  std::size_t count_;
  Buffer buffer_;
  Memory memory_;
  Place place_;
};

/// The example's collective, with operands of `count` elements.
struct Fused {
  static constexpr std::size_t kColumns = 37;

  /// Collective.
  Fused(Rank& on, Group& in, std::size_t elements)
      : rank(on),
        group(in),
        count(elements),
        collective(in),
        input(on, in, elements),
        output(on, in, elements),
        bias(on, in, kColumns) {
    bias.set(biases);
    rank.meet();
  }

  void fill(int key) { input.set(random_floats(count, rank.index(), key)); }

  void launch(Guarded& to, LaunchOptions options = {}) {
    options.stream = rank.stream();
    collective(input.span(), bias.span(), to.span(), options);
  }

  [[nodiscard]] Floats expected(int key) const {
    Floats values = sum_of_ranks(count, rank.size(), key);
    for (std::size_t at = 0; at < count; ++at)
      values[at] = std::max(values[at] + biases[at % kColumns], 0.0F);
    return values;
  }

  Rank& rank;
  Group& group;
  std::size_t count;
  AllReduceBiasRelu collective;
  Guarded input;
  Guarded output;
  Guarded bias;
  Floats biases = random_floats(kColumns, 0, -1);
};

void check_every_place(Rank& rank, std::size_t count, const LaunchOptions& options) {
  const auto index = static_cast<std::size_t>(rank.index());
  const Place places[] = {{true, 0},         {false, 0}, {index != 1, 0}, {true, index % 4 * 4},
                          {true, index % 4}, {false, 1}, {true, 3}};
  Fused fused(rank, rank.group(), count);
  int key = 0;
  for (const Place place : places) {
    // In the last, only rank 0 works in place.
    for (const bool in_place : {false, true, index == 0}) {
      SCOPED_TRACE(testing::Message() << "case " << key);
      fused.input.move_to(place);
      fused.output.move_to({!place.symmetric, key % std::size_t{4}});
      fused.fill(++key);
      Guarded& result = in_place ? fused.input : fused.output;
      fused.launch(result, options);
      fused.group.synchronize(rank.stream());
      EXPECT_TRUE(result.holds(fused.expected(key)));
    }
  }
  EXPECT_EQ(fused.group.last_kernel(), "all_reduce_bias_relu");
}

RANK_TEST(Toolkit, TheExampleHasTheRightBitsOnAnyMemory) {
  for (const std::size_t count : {0, 1, 1003, 70'001}) check_every_place(rank, count, {});
}

// A tile has at most 128 KiB, so this takes at least four rounds.
RANK_TEST(Toolkit, TheExampleHasTheRightBitsOverSeveralRounds) {
  check_every_place(rank, 250'003, {.blocks = 2, .threads = 256});
}

RANK_TEST(Toolkit, AGraphReplaysAmongBuiltInCalls) {
  for (const std::size_t count : {501, 200'003}) {
    for (const bool symmetric : {false, true}) {
      Fused fused(rank, rank.group(), count);
      Guarded sum(rank, fused.group, count);
      fused.input.move_to({symmetric});
      const Graph graph(rank, rank.stream(), [&] { fused.launch(fused.output); });
      EXPECT_TRUE(fused.output.holds({})) << "a capture runs nothing";

      for (int key = 0; key < 4; ++key) {
        fused.fill(key);
        if (key % 2 == 1) fused.group.barrier({.stream = rank.stream()});  // Changes the parity.
        graph.replay();
        fused.group.all_reduce(fused.input.span(), sum.span(), {.stream = rank.stream()});
        fused.group.synchronize(rank.stream());
        EXPECT_TRUE(fused.output.holds(fused.expected(key)));
        EXPECT_TRUE(sum.holds(sum_of_ranks(count, rank.size(), key)));
      }
      rank.meet();
    }
  }
}

RANK_TEST(Toolkit, StatisticsCountAUsersCollectiveByItsName) {
  Group group = rank.make_group();
  Fused fused(rank, group, 501);
  const Graph graph(rank, rank.stream(), [&] { fused.launch(fused.output); });
  fused.launch(fused.output);
  for (int replay = 0; replay < 2; ++replay) graph.replay();
  group.synchronize(rank.stream());
  const std::vector<CallStatistics> counted = group.statistics().collectives;
  rank.meet();
  ASSERT_EQ(counted.size(), 1U);
  EXPECT_EQ(counted[0].collective, "all_reduce_bias_relu");
  EXPECT_EQ(counted[0].calls, 3U);
  EXPECT_EQ(counted[0].bytes, 3 * fused.count * sizeof(float));
}

RANK_TEST(Toolkit, ACaptureScopeSharesSpansThatDoNotOverlap) {
  for (const bool in_place : {false, true}) {
    Fused fused(rank, rank.group(), 200'003);
    Guarded& result = in_place ? fused.input : fused.output;
    CaptureScope scope(fused.group);
    const Graph graph(rank, rank.stream(), [&] { fused.launch(result); });
    const unsigned spans = in_place ? 1 : 3;
    EXPECT_EQ(scope.end().shared, is_over_pcie(topology_of(fused.group)) ? 0 : spans);

    fused.fill(1);
    graph.replay();
    fused.group.synchronize(rank.stream());
    EXPECT_TRUE(result.holds(fused.expected(1)));
    rank.meet();
  }
}

struct Unary {
  GroupHandle group;
  symmem::Operand input;
  symmem::Operand output;
  unsigned bytes;
};

/// The sum of the ranks' floats, in packets.
__global__ void sum_in_packets(const __grid_constant__ Unary p) {
  using namespace device;
  using Word = std::uint32_t;
  using Mail = device::Mailbox<Word, kMaxGpuRanks>;
  const auto input = Pieces<1>::whole(p.input.data, p.bytes);
  const auto output = Pieces<1>::whole(p.output.data, p.bytes);
  const auto items = static_cast<unsigned>(packet_items(p.bytes, sizeof(Word)));
  const auto fetch = [&](unsigned item) { return load_item<Word>(input, 0, item); };
  run_packets(
      p.group, {items, items}, fetch,
      [&](const Session& session, unsigned item, const Payload<Word>& data) {
        Mail(session, item).send_all(data);
      },
      [&](const Session& session, unsigned item) {
        return Mail(session, item).receive(fetch(item), [&](auto inputs) {
          store_item(output, 0, item, Reduction<float>()(Mail::Size{p.group.size}, inputs));
        });
      });
}

void launch_unary(Collective<Unary>& collective, const LaunchOptions& options, const Guarded& input,
                  const Guarded& output) {
  collective.launch(options, reads(input.span()), writes(output.span()),
                    static_cast<unsigned>(input.span().size_bytes()));
}

RANK_TEST(Toolkit, PacketsCarryAKernelsOwnProtocol) {
  Group group = rank.make_group({}, {{"SYMMEM_DEPENDENT_LAUNCH", "on"}});
  Collective sum(group, "sum_in_packets", sum_in_packets, {.dependent_launch = true});
  for (const std::size_t count : {0, 1, 97, 20'003}) {
    Guarded data(rank, group, count);
    Guarded twice(rank, group, count);
    data.move_to({rank.index() % 2 == 0, 1});
    data.set(random_floats(count, rank.index(), 0));
    launch_unary(sum, {.stream = rank.stream()}, data, data);
    launch_unary(sum, {.stream = rank.stream(), .blocks = 2, .threads = 96}, data, twice);
    group.synchronize(rank.stream());

    const Floats once = sum_of_ranks(count, rank.size(), 0);
    Floats again = once;
    for (int addend = 1; addend < rank.size(); ++addend)
      std::ranges::transform(again, once, again.begin(), std::plus());
    EXPECT_TRUE(data.holds(once));
    EXPECT_TRUE(twice.holds(again));
  }
  rank.meet();
}

/// One block reverses its own rank's floats, all of which pass through dynamic shared memory.
__global__ void reverse(const __grid_constant__ Unary p) {
  extern __shared__ float held[];
  device::run_collective(p.group, [&](const device::Session& session) {
    session.announce();
    if (!device::Block::all(session.check_signature())) return false;
    const unsigned count = p.bytes / sizeof(float);
    for (unsigned at = threadIdx.x; at < count; at += blockDim.x)
      held[at] = device::as<float>(p.input.data)[at];
    device::Block::sync();
    for (unsigned at = threadIdx.x; at < count; at += blockDim.x)
      device::as<float>(p.output.data)[at] = held[count - 1 - at];
    return true;
  });
}

RANK_TEST(Toolkit, AKernelMayHaveMoreThan48KiBOfSharedMemory) {
  constexpr std::size_t kBytes = 80 * kKiB;  // Every GPU from sm_80 has 99.
  Collective collective(rank.group(), "reverse", reverse);
  Floats values = random_floats(kBytes / sizeof(float), rank.index(), 0);
  Guarded data(rank, rank.group(), values.size());
  data.set(values);
  launch_unary(collective, {.stream = rank.stream(), .blocks = 1, .shared_bytes = kBytes}, data,
               data);
  rank.group().synchronize(rank.stream());
  std::ranges::reverse(values);
  EXPECT_TRUE(data.holds(values));
}

__global__ void two_parameters(GroupHandle /*group*/, int /*count*/) {}

RANK_TEST(Toolkit, AKernelOfTwoParametersIsRefused) {
  const auto find = [] {
    cudaKernel_t kernel = nullptr;
    check_cuda(cudaGetKernel(&kernel, reinterpret_cast<const void*>(two_parameters)));
    return static_cast<void*>(kernel);
  };
  const auto make = [&] { return AnyCollective(rank.group(), "two", find, sizeof(GroupHandle)); };
  EXPECT_TRUE(is_error(error_of(make), ErrorCode::invalid_argument, {"2 parameters"}));
  EXPECT_FALSE(rank.group().status());
}

Group doomed_group(Rank& rank) { return rank.make_group({}, {{"SYMMEM_LOG", "off"}}); }

/// Rank 0 makes the call `odd`, and the others launch the example's on 1,000 elements.
template <class Odd>
void check_mismatch(Rank& rank, std::string_view about_odd, const Odd& odd) {
  Group group = doomed_group(rank);
  Collective other(group, "sum_in_packets", sum_in_packets);
  Fused fused(rank, group, 1000);
  const std::optional<Error> error = error_of([&] {
    if (rank.index() == 0) {
      odd(fused, other);
    } else {
      fused.launch(fused.output);
    }
    group.synchronize(rank.stream());
  });
  EXPECT_TRUE(
      is_error(error, ErrorCode::mismatch, {"all_reduce_bias_relu(1000 x float32", about_odd}));
  rank.stream().synchronize();
  EXPECT_TRUE(rank.index() == 0 || fused.output.holds({}));
  rank.meet();
}

RANK_TEST(Toolkit, RanksThatDisagreeAreAMismatch) {
  using Other = Collective<Unary>;
  const StreamView stream = rank.stream();
  check_mismatch(rank, "all_reduce_bias_relu(999 x float32", [&](Fused& fused, Other&) {
    fused.collective(fused.input.span().subspan(1), fused.bias.span(),
                     fused.output.span().subspan(1), {.stream = stream});
  });
  check_mismatch(rank, "tag 7",
                 [&](Fused& fused, Other&) { fused.launch(fused.output, {.tag = 7}); });
  check_mismatch(rank, "grid 1 x 96", [&](Fused& fused, Other&) {
    fused.launch(fused.output, {.blocks = 1, .threads = 96});
  });
  check_mismatch(rank, "sum_in_packets(1000 x float32", [&](Fused& fused, Other& other) {
    launch_unary(other, {.stream = stream}, fused.input, fused.output);
  });
  check_mismatch(rank, "all_reduce(1000 x float32", [&](Fused& fused, Other&) {
    fused.group.all_reduce(fused.input.span(), fused.output.span(), {.stream = stream});
  });
}

RANK_TEST(Toolkit, AnAbsentRankIsATimeout) {
  Group group = doomed_group(rank);
  Fused fused(rank, group, 100'000);
  const int absent = rank.size() - 1;
  if (rank.index() != absent) {
    static_cast<void>(error_of([&] {  // A slow rank's launch throws the fault.
      fused.launch(fused.output, {.timeout = std::chrono::milliseconds(500)});
    }));
  }
  EXPECT_TRUE(blames(await_fault(group), ErrorCode::timeout, absent,
                     {"all_reduce_bias_relu(100000 x float32", "500 ms"}));
  rank.stream().synchronize();
  rank.meet();
}

}  // namespace
}  // namespace symmem::test::toolkit
