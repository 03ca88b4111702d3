// The bodies of the multicast kernels, on any GPU: loops over the peers stand in for the switch.

#include <array>
#include <vector>

#include <symmem/device/kernel.cuh>

#include "backend/gpu/multicast_parameters.cuh"
#include "collectives/exchange/gpu/multicast.cuh"
#include "collectives/reduction/gpu/multicast.cuh"
#include "collectives/rms_norm/gpu/bulk.cuh"
#include "harness/errors.hpp"
#include "harness/suite.hpp"
#include "kernels/sheet.hpp"
#include "workload/random.hpp"
#include "workload/words.hpp"

namespace symmem::test {
namespace {

using device::Receivers;
using plan::Partition;
using symmem::Operand;  // Not the workload's, which a unity build brings in.

// The multicast addresses of a buffer and of the staging. Any but the stand-in's use of them
// faults.
constexpr std::uintptr_t kBufferAlias = std::uintptr_t{1} << 60;
constexpr std::uintptr_t kStagingAlias = std::uintptr_t{1} << 61;

std::byte* alias(std::uintptr_t address) { return reinterpret_cast<std::byte*>(address); }

struct Loops {
  BufferHandle buffer;

  [[nodiscard]] __device__ device::Vector* copy_at(const std::byte* address, int rank) const {
    const auto bits = reinterpret_cast<std::uintptr_t>(address);
    return device::as<device::Vector>(
        bits < kStagingAlias ? buffer.data[rank] + (bits - kBufferAlias)
                             : device::staging(buffer.group, rank) + (bits - kStagingAlias));
  }

  template <class T>
  [[nodiscard]] __device__ device::Vector load_sum(const std::byte* address) const {
    device::Accumulator<T> sum(*copy_at(address, 0));
    for (int rank = 1; rank < buffer.group.size; ++rank) sum.add(*copy_at(address, rank));
    return sum.result();
  }

  __device__ void store(const std::byte* address, device::Vector vector) const {
    for (int rank = 0; rank < buffer.group.size; ++rank) *copy_at(address, rank) = vector;
  }
};

constexpr std::size_t kHalf = 1 << 20;  // Inputs lie in the sheet's first half.
constexpr std::size_t kLongest = kHalf - 1024;

/// Where the ranks keep an operand. The switch reaches only the first in place.
enum class Place { shared, ordinary, ordinary_on_one_rank, shifted_on_one_rank };

/// One call. All ranks draw the same numbers.
struct Trial {
  Rank& rank;
  Sheet& sheet;
  Data& data;
  Random random;
  std::size_t element;  // Its size.
  bool in_vectors;      // If not, all is staged.

  /// A length of at most `most` bytes, which is often enough for many rounds.
  std::size_t length(std::size_t most) {
    const std::size_t unit = in_vectors ? sizeof(device::Vector) : element;
    return (random.one_in(2) ? random.size(most / unit) : random.below(most / unit)) * unit;
  }

  /// Equal or uneven. `bounds` outlives the result.
  Partition shares(std::vector<std::size_t>& bounds) {
    const std::size_t most = kLongest / rank.size();
    if (random.one_in(2)) return Partition::equal(length(most), rank.size());
    bounds = {0};
    for (int peer = 0; peer < rank.size(); ++peer) bounds.push_back(bounds.back() + length(most));
    return Partition::uneven(bounds.data(), rank.size());
  }

  /// An operand in the half of the sheet from `start` on.
  Operand operand(Place place, std::size_t start) {
    const bool odd = random.below(rank.size()) == rank.index();
    const std::size_t skew = (random.below(std::size_t{8}) + rank.index()) * element;
    if (place == Place::ordinary || (place == Place::ordinary_on_one_rank && odd)) {
      return {sheet.data(start + skew)};
    }
    const std::size_t offset = start + (place == Place::shifted_on_one_rank && odd ? 64 : 48);
    return {sheet.data(offset), 1, offset, nullptr, alias(kBufferAlias + offset)};
  }

  std::byte* image(const Operand& operand) { return sheet.image(operand.data - sheet.data()); }

  /// Uploads the image, and launches. A call that needs no staging is given none.
  void launch(void (*kernel)(device::Multicast<Loops>), const Operand& input, const Operand& output,
              const Partition& pieces, bool may_stage) {
    sheet.upload();
    auto parameters = gpu::multicast_parameters(
        input, output, may_stage || !in_vectors ? alias(kStagingAlias) : nullptr, pieces,
        rank.size(), Loops{sheet.handle()});
    parameters.group = sheet.handle().group;
    kernel<<<1 + random.below(4), 128, 0, rank.stream().native()>>>(parameters);
  }
};

/// Calls `check(trial, place, other place, in place)`, which launches and leaves the result in the
/// image, for every pair of places.
template <class T, class Check>
void for_all_places(Rank& rank, const Check& check) {
  constexpr std::array kPlaces{Place::shared, Place::ordinary, Place::ordinary_on_one_rank,
                               Place::shifted_on_one_rank};
  Sheet sheet(rank, rank.group(), 2 * kHalf);
  Data data(rank.size(), tame_values(suite_seed()));
  for (int index = 0; index < 48; ++index) {
    Trial trial{rank, sheet, data, Random(suite_seed(), index), sizeof(T), index < 32};
    sheet.poison();
    check(trial, kPlaces[index % 4], kPlaces[index / 4 % 4], index / 16 == 1 && index % 8 < 4);
    EXPECT_TRUE(sheet.matches()) << "in trial " << index;
  }
}

template <class T>
void check_two_shot(Rank& rank) {
  for_all_places<T>(rank, [&](Trial& trial, Place from, Place to, bool in_place) {
    const std::size_t bytes = trial.length(kLongest);
    const Operand input = trial.operand(from, 0);
    const Operand output = in_place ? input : trial.operand(to, kHalf);
    trial.data.input(kDataTypeOf<T>, rank.index()).copy(0, bytes / sizeof(T), trial.image(input));
    trial.launch(reduction::reduce_multicast<T, Receivers::all, Loops>, input, output,
                 Partition::balanced(bytes, rank.size()),
                 from != Place::shared || (to != Place::shared && !in_place));
    trial.data.reduced(kDataTypeOf<T>, ReduceOp::sum)
        .copy(0, bytes / sizeof(T), trial.image(output));
  });
}

/// Each rank keeps the sum of its piece.
template <class T>
void check_sums(Trial& trial, const Partition& pieces, Place from, Place to, bool in_place) {
  const Range mine = pieces[trial.rank.index()];
  const Operand input = trial.operand(from, 0);
  const Operand output = in_place ? input + mine.offset : trial.operand(to, kHalf);
  trial.data.input(kDataTypeOf<T>, trial.rank.index())
      .copy(0, pieces.total / sizeof(T), trial.image(input));
  trial.launch(reduction::reduce_multicast<T, Receivers::own, Loops>, input, output, pieces,
               from != Place::shared);
  trial.data.reduced(kDataTypeOf<T>, ReduceOp::sum)
      .copy(mine.offset / sizeof(T), mine.bytes / sizeof(T), trial.image(output));
}

RANK_TEST(MulticastBodies, AllReduceInTwoShots) {
  check_two_shot<BFloat16>(rank);
  check_two_shot<float>(rank);
}

RANK_TEST(MulticastBodies, AllReduceInOneShot) {
  for_all_places<Float16>(rank, [](Trial& trial, Place from, Place to, bool /*in_place*/) {
    check_sums<Float16>(trial, Partition::whole(trial.length(kLongest / 4)), from, to, false);
  });
}

RANK_TEST(MulticastBodies, ReduceScatter) {
  for_all_places<Float16>(rank, [](Trial& trial, Place from, Place to, bool in_place) {
    std::vector<std::size_t> bounds;
    check_sums<Float16>(trial, trial.shares(bounds), from, to, in_place);
  });
}

RANK_TEST(MulticastBodies, AllGather) {
  for_all_places<Float16>(rank, [&](Trial& trial, Place to, Place from, bool in_place) {
    std::vector<std::size_t> bounds;
    const Partition pieces = trial.shares(bounds);
    const auto put_piece = [&](int owner, const Operand& place) {
      trial.data.input(DataType::float16, owner)
          .copy(0, pieces[owner].bytes / sizeof(Float16), trial.image(place));
    };
    const Operand output = trial.operand(to, kHalf);
    const Operand input = in_place ? output + pieces[rank.index()].offset : trial.operand(from, 0);
    put_piece(rank.index(), input);
    trial.launch(exchange::gather_multicast<Loops>, input, output, pieces, to != Place::shared);
    for (int peer = 0; peer < rank.size(); ++peer) put_piece(peer, output + pieces[peer].offset);
  });
}

/// The stand-in adds in the ranks' order, so the bits are those of the library's other kernels.
void check_norm(Trial& trial, Place from, bool in_place) {
  using namespace rms_norm::bulk;
  constexpr DataType kType = DataType::bfloat16;
  constexpr std::size_t kPart = kHalf / 4;
  Rank& rank = trial.rank;
  Sheet& sheet = trial.sheet;

  // Staging holds some 3,000 short rows at a time.
  const std::size_t row_bytes =
      (trial.in_vectors ? 16 : 2) + trial.length(trial.random.one_in(2) ? 16 : 40 * kKiB);
  const std::size_t hidden = row_bytes / sizeof(BFloat16);
  const std::size_t tokens = trial.random.below((kPart - 1024) / row_bytes + 1);
  const std::size_t count = tokens * hidden;
  Operand input = trial.operand(from, 0);
  input.copies = sheet.handle().data.table;
  const Operand residual{sheet.data(kHalf)};
  const Operand weight{sheet.data(kHalf + kPart)};
  const Operand output = in_place ? input : Operand{sheet.data(kHalf + 2 * kPart)};
  trial.data.input(kType, rank.index()).copy(0, count, trial.image(input));
  trial.data.input(kType, 0).copy(17, count, trial.image(residual));
  trial.data.input(kType, 0).copy(1009, hidden, trial.image(weight));

  const auto span = [&](const Operand& operand, std::size_t elements) {
    return AnySpan(operand.data, elements, kType);
  };
  sheet.upload();
  rank.group().all_reduce_rms_norm({span(input, count), span(residual, count), span(weight, hidden),
                                    span(residual, count), span(output, count)},
                                   {.stream = rank.stream(), .kernel = "two_shot_bulk"});
  const std::vector<std::byte> expected = sheet.download();
  sheet.upload();

  backend::Collective call{};
  call.signature = {.type = kType, .kernel = plan::KernelId::multicast};
  call.input = input;
  call.output = output;
  const rms_norm::Norm norm{
      residual.data, weight.data, residual.data, nullptr, tokens, hidden, RmsNormOptions{}.epsilon,
      kType,         {}};
  auto [grid, plain] = plan_launch({1 + trial.random.below(4), 256}, rank.size(), call, norm);
  plain.group = sheet.handle().group;
  const std::array kernels{&rms_norm_multicast<BFloat16, 1, true, false, Loops>,
                           &rms_norm_multicast<BFloat16, 0, false, false, Loops>};
  const auto kernel = kernels.at(choose_variant(kMulticastVariants, plain, 1));
  kernel<<<grid.blocks, grid.threads, 0, rank.stream().native()>>>(
      by_multicast(plain, alias(kStagingAlias), Loops{sheet.handle()}));
  std::ranges::copy(expected, sheet.image());
}

RANK_TEST(MulticastBodies, RmsNorm) {
  for_all_places<BFloat16>(rank, [](Trial& trial, Place from, Place /*to*/, bool in_place) {
    check_norm(trial, from, in_place);
  });
}

/// On rank 0, stalls until a peer has given up.
struct Stalling : Loops {
  template <class T>
  [[nodiscard]] __device__ device::Vector load_sum(const std::byte* address) const {
    if (const GroupHandle& group = buffer.group; group.rank == 0) {
      const std::uint32_t* aborted_rank = detail::aborted_rank_word(group);
      detail::spin_until(
          [&] { return device::load_flag(aborted_rank, std::memory_order_relaxed) != 0; },
          [&](std::uint64_t waited_ns) { return waited_ns > group.timeout_ns; });
    }
    return Loops::load_sum<T>(address);
  }
};

// The peers have arrived at the last barrier, so nothing else would hold rank 0 back.
RANK_TEST(MulticastBodies, ARankThatStallsPastAPeersDeadlineDoesNotFinish) {
  Group group = rank.make_group({}, {{"SYMMEM_LOG", "off"}});
  const Buffer buffer = group.allocate(kHalf);
  rank.fixture<Mailbox>();
  GroupHandle handle = buffer.handle().group;
  if (rank.index() == 1) handle.timeout_ns = 500'000'000;
  rank.meet();

  const Operand operand{buffer.local().data(), 1, 0, nullptr, alias(kBufferAlias)};
  auto parameters =
      gpu::multicast_parameters(operand, operand, nullptr, Partition::balanced(kHalf, rank.size()),
                                rank.size(), Stalling{{buffer.handle()}});
  parameters.group = handle;
  reduction::reduce_multicast<float, Receivers::all, Stalling>
      <<<1, 128, 0, rank.stream().native()>>>(parameters);
  EXPECT_TRUE(is_error(error_of([&] { group.synchronize(rank.stream()); }), ErrorCode::timeout));
  EXPECT_TRUE(all_equal(
      rank, Span<std::uint64_t>(&handle.internal.state->collectives.finished, 1, false), 0));
  rank.meet();
}

}  // namespace
}  // namespace symmem::test
