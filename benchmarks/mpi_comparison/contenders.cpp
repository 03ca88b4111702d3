#include "contenders.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <random>

namespace versus_mpi {
namespace {

using symmem::cli::HostCall;

constexpr std::size_t kRounds = 3;
constexpr std::size_t kAllocations = 51;
constexpr std::size_t kBytesPerRound = std::size_t{128} << 20;

/// Random whole numbers, whose sum is exact in any order. They repeat with a prime period, so that
/// writing and checking a message brings little else into the caches.
class Pattern {
 public:
  Pattern(const symmem::Group& group, symmem::DataType type, unsigned seed)
      : width_(symmem::size_of(type)) {
    const int exact_up_to = type == symmem::DataType::bfloat16 ? 1 << 8 : 1 << 24;
    std::uniform_int_distribution draw(-exact_up_to / group.size(), exact_up_to / group.size());
    std::mt19937 generator(seed);
    for (std::size_t index = 0; index < kPeriod; ++index) {
      int total = 0;
      for (int rank = 0; rank < group.size(); ++rank) {
        const int value = draw(generator);
        if (rank == group.rank()) append(mine_, value);
        total += value;
      }
      append(sum_, total);
    }
  }

  /// Each `call` starts at another place in the period, so a stale result is a wrong one.
  void write(std::span<std::byte> input, std::size_t call) const {
    for_each_run(input, call, [&](std::span<std::byte> run, std::size_t phase) {
      std::memcpy(run.data(), &mine_[phase], run.size());
    });
  }

  [[nodiscard]] bool matches(std::span<std::byte> output, std::size_t call) const {
    bool same = true;
    for_each_run(output, call, [&](std::span<std::byte> run, std::size_t phase) {
      same &= std::memcmp(run.data(), &sum_[phase], run.size()) == 0;
    });
    return same;
  }

 private:
  static constexpr std::size_t kPeriod = 1021;

  /// On a little-endian machine, bf16 is the last two bytes of fp32.
  void append(std::vector<std::byte>& values, int value) const {
    const auto real = static_cast<float>(value);
    const auto bytes = std::as_bytes(std::span(&real, 1)).last(width_);
    values.insert(values.end(), bytes.begin(), bytes.end());
  }

  template <class Visit>
  void for_each_run(std::span<std::byte> rest, std::size_t call, const Visit& visit) const {
    for (std::size_t phase = call % kPeriod * width_; !rest.empty(); phase = 0) {
      const std::size_t length = std::min(rest.size(), mine_.size() - phase);
      visit(rest.first(length), phase);
      rest = rest.subspan(length);
    }
  }

  std::size_t width_;
  std::vector<std::byte> mine_;
  std::vector<std::byte> sum_;
};

/// Collective. Whether `mine` was zero, and a store to it shows in the next rank's `previous`.
bool is_shared(symmem::Group& group, std::span<std::byte> mine, std::span<std::byte> previous) {
  const bool zero = std::ranges::count(mine, std::byte{0}) == std::ssize(mine);
  mine.back() = static_cast<std::byte>((group.rank() + 1) % group.size() + 1);
  group.barrier();
  return zero && previous.back() == static_cast<std::byte>(group.rank() + 1);
}

/// Collective. Times `calls`, one for each of the row's results. A call counts its slowest rank.
void fill_in(Row& row, symmem::Group& group, std::span<const HostCall> calls,
             symmem::cli::Turns turns) {
  auto times = symmem::cli::time_on_host(group, calls, turns);
  for (std::size_t index = 0; index < calls.size(); ++index) {
    std::vector<double>& seconds = times[index];
    Result& result = row.results[index];
    MPI_Allreduce(MPI_IN_PLACE, seconds.data(), static_cast<int>(seconds.size()), MPI_DOUBLE,
                  MPI_MAX, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &result.wrong_calls, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    std::ranges::sort(seconds);
    result.time = symmem::cli::spread_of(seconds);
    result.calls = seconds.size();
  }
}

}  // namespace

Row measure(symmem::Group& group, std::span<const Contender> contenders, std::size_t bytes,
            std::size_t max_calls, unsigned seed) {
  Row row{bytes, std::vector<Result>(contenders.size())};
  std::vector<HostCall> calls;
  std::size_t calls_made = 0;
  for (std::size_t index = 0; index < contenders.size(); ++index) {
    const Contender& contender = contenders[index];
    Result& result = row.results[index];
    result.name = contender.name;
    const auto pattern = std::make_shared<Pattern>(group, contender.type, seed);
    const std::size_t count = bytes / symmem::size_of(contender.type);
    const auto write = [&, pattern] { pattern->write(contender.input.first(bytes), calls_made); };
    const auto sum = [&, count] { result.algorithm = contender.all_reduce(count); };
    const auto check = [&, pattern] {
      if (!pattern->matches(contender.output.first(bytes), calls_made++)) ++result.wrong_calls;
    };
    calls.push_back({write, sum, check});
  }

  const std::size_t timed = std::max<std::size_t>(
      3, std::min(kBytesPerRound / bytes, (max_calls + kRounds - 1) / kRounds));
  fill_in(row, group, calls, {.rounds = kRounds, .warm_ups = 1 + timed / 10, .timed = timed});
  return row;
}

Row measure_allocation(symmem::Group& group, std::size_t bytes) {
  Row row{bytes, {{"MPI"}, {"allocate"}}};
  const auto nothing = [] {};

  MPI_Win window{};
  const auto allocate_window = [&] {
    std::byte* mine = nullptr;
    MPI_Win_allocate_shared(static_cast<MPI_Aint>(bytes), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mine,
                            &window);
    std::memset(mine, 0, bytes);
  };

  std::optional<symmem::Buffer> buffer;
  const auto check_and_free_buffer = [&] {
    // `MPI_Win_free` waits too. Else the check would take cores from ranks still on the clock.
    group.barrier();
    const int previous = (group.rank() + group.size() - 1) % group.size();
    if (!is_shared(group, buffer->local().host(), buffer->peer(previous).host())) {
      ++row.results[1].wrong_calls;
    }
    buffer.reset();
  };

  const std::array calls{
      HostCall{nothing, allocate_window, [&] { MPI_Win_free(&window); }},
      HostCall{nothing, [&] { buffer = group.allocate(bytes); }, check_and_free_buffer}};
  fill_in(row, group, calls, {.rounds = kAllocations});
  return row;
}

}  // namespace versus_mpi
