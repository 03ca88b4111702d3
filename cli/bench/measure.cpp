#include "bench/measure.hpp"

#include <algorithm>
#include <chrono>
#include <functional>

#include "bench/cuda.hpp"

namespace symmem::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// How long to spend on something, and the least and most times to do it.
struct Budget {
  double seconds;
  double least;
  double most;
};

constexpr Budget kGpuCalls{0.004, 5, 200};
constexpr int kGpuSamples = 15;

class Trial {
 public:
  Trial(Testbed& testbed, const Workload& workload, Algorithm algorithm)
      : testbed_(testbed), request_(testbed.request()), workload_(workload), asked_(algorithm) {}

  Measurement run() {
    check([&] { call(); });
    if (testbed_.on_gpu()) {
      time_on_gpu();
    } else {
      time_on_host();
    }
    testbed_.combine(result_.seconds, ReduceOp::max);
    std::ranges::sort(result_.seconds);

    // The total passes through the library under test, which must not be able to hide a count.
    auto wrong = static_cast<double>(result_.wrong);
    testbed_.combine({&wrong, 1}, ReduceOp::sum);
    result_.wrong = std::max(result_.wrong, static_cast<std::size_t>(wrong));
    return result_;
  }

 private:
  void call() { result_.algorithm = workload_.call(asked_, testbed_.stream()); }

  /// Runs `calls` on new inputs and poisoned outputs, and counts the wrong elements.
  void check(const std::function<void()>& calls) {
    testbed_.barrier();  // A peer's `get` may still be reading.
    testbed_.poison(workload_);
    testbed_.write_inputs(workload_, ++round_);
    testbed_.barrier();
    calls();
    testbed_.synchronize();
    result_.wrong += testbed_.count_wrong(workload_, round_);
  }

  /// How many times `step` fits the budget on the slowest rank.
  int afford(Budget budget, const std::function<void()>& step) {
    testbed_.barrier();
    testbed_.synchronize();
    const auto start = Clock::now();
    step();
    testbed_.synchronize();
    double seconds = Seconds(Clock::now() - start).count();
    testbed_.combine({&seconds, 1}, ReduceOp::max);
    return static_cast<int>(std::clamp(budget.seconds / seconds, budget.least, budget.most));
  }

  /// Repeating a call on untouched buffers would leave them in every rank's cache, as no program
  /// does. So each call gets new input and has its output read, which also checks it.
  double host_sample() {
    testbed_.barrier();
    testbed_.write_inputs(workload_, ++round_);
    testbed_.barrier();
    testbed_.barrier();  // Ranks that fell asleep in the last one leave it late.
    const auto start = Clock::now();
    call();
    const auto end = Clock::now();
    result_.wrong += testbed_.count_wrong(workload_, round_);
    return Seconds(end - start).count();
  }

  void time_on_host() {
    const auto untimed = [&] { host_sample(); };
    const Budget warm_up{request_.host_seconds / 10, 1, 200};
    const Budget samples{request_.host_seconds, 7, 5000};
    for (int left = afford(warm_up, untimed) - 1; left > 0; --left) untimed();
    result_.seconds.resize(request_.samples ? *request_.samples : afford(samples, untimed));
    for (double& seconds : result_.seconds) seconds = host_sample();
  }

  std::function<void()> batch_of(int calls) {
    std::function<void()> eager = [this, calls] {
      for (int index = 0; index < calls; ++index) call();
    };
    return request_.eager ? eager : capture(testbed_.stream(), eager);
  }

  /// Everything is queued before anything is waited for, so the GPU never idles between samples.
  void time_on_gpu() {
    result_.calls = request_.calls ? *request_.calls : afford(kGpuCalls, [&] { call(); });
    const std::function<void()> batch = batch_of(result_.calls);
    std::vector<Event> marks;
    for (int index = 0; index <= request_.samples.value_or(kGpuSamples); ++index) {
      marks.push_back(testbed_.group().device().create_event({.timed = true}));
    }
    const auto timed = [&] {
      for (Event& mark : marks) {  // The batch before the first mark warms up.
        batch();
        mark.record(testbed_.stream());
      }
      testbed_.synchronize();
    };

    if (request_.in_place) {  // Each call feeds on the last, so a single one is checked instead.
      timed();
      check(batch_of(1));
    } else {
      check(timed);
    }
    for (std::size_t index = 1; index < marks.size(); ++index) {
      result_.seconds.push_back(marks[index].elapsed_since(marks[index - 1]).count() /
                                result_.calls);
    }
  }

  Testbed& testbed_;
  const Request& request_;
  const Workload& workload_;
  Algorithm asked_;
  std::size_t round_ = 0;
  Measurement result_;
};

}  // namespace

Measurement measure(Testbed& testbed, const Workload& workload, Algorithm algorithm) {
  return Trial(testbed, workload, algorithm).run();
}

}  // namespace symmem::cli
