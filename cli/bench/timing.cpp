#include "bench/timing.hpp"

#include <chrono>

namespace symmem::cli {

std::vector<std::vector<double>> time_on_host(Group& group, std::span<const HostCall> contenders,
                                              Turns turns) {
  std::vector<std::vector<double>> seconds(contenders.size());
  for (std::vector<double>& samples : seconds) samples.reserve(turns.rounds * turns.timed);

  for (std::size_t turn = 0; turn < turns.rounds * contenders.size(); ++turn) {
    const std::size_t index = turn % contenders.size();
    const auto& [prepare, call, check] = contenders[index];
    for (std::size_t made = 0; made < turns.warm_ups + turns.timed; ++made) {
      prepare();
      group.barrier();
      const auto start = std::chrono::steady_clock::now();
      call();
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      check();
      if (made >= turns.warm_ups) seconds[index].push_back(elapsed.count());
    }
  }
  return seconds;
}

std::vector<double> time_on_gpu(Group& group, StreamView stream, const std::function<void()>& batch,
                                int samples) {
  std::vector<Event> marks;
  for (int index = 0; index <= samples; ++index) {
    marks.push_back(group.device().create_event({.timed = true}));
  }
  for (Event& mark : marks) {
    batch();
    mark.record(stream);
  }
  group.synchronize(stream);

  std::vector<double> seconds;
  for (std::size_t index = 1; index < marks.size(); ++index) {
    seconds.push_back(marks[index].elapsed_since(marks[index - 1]).count());
  }
  return seconds;
}

Spread spread_of(std::span<const double> seconds) {
  const auto quantile = [&](std::size_t quarters) {
    const std::size_t position = quarters * (seconds.size() - 1);
    const double below = seconds[position / 4];
    const double above = seconds[(position + 3) / 4];
    return 1e6 * (below + (above - below) * static_cast<double>(position % 4) / 4);
  };
  return {quantile(0), quantile(1), quantile(2), quantile(3), quantile(4)};
}

}  // namespace symmem::cli
