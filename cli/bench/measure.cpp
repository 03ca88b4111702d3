#include "bench/measure.hpp"

#include <algorithm>
#include <chrono>
#include <functional>

#include <symmem/arithmetic.hpp>
#include <symmem/capture.hpp>

#include "bench/cuda.hpp"
#include "bench/placement.hpp"
#include "bench/timing.hpp"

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

/// Ending a capture scope is a set-up call, and too slow to follow every small one.
constexpr std::size_t kScopedBytes = 4 * kMiB;

class Trial {
 public:
  Trial(Testbed& testbed, const Workload& workload, Selection selection)
      : testbed_(testbed), request_(testbed.request()), workload_(workload), asked_(selection) {}

  Measurement run() {
    check([&] {
      call();
      result_.kernel = testbed_.group().last_kernel();
    });
    if (testbed_.on_gpu()) {
      sample_on_gpu();
    } else {
      sample_on_host();
    }
    testbed_.combine(result_.seconds, ReduceOp::max);
    std::ranges::sort(result_.seconds);
    result_.wrong = total_wrong();
    return result_;
  }

  std::size_t verify() {
    check([&] { call(); });
    if (!testbed_.on_gpu()) return total_wrong();

    const std::function<void()> graph = batch_of(1);
    check(graph);
    check(graph);
    if (!request_.symmetric && workload_.count * size_of(request_.type) >= kScopedBytes) {
      CaptureScope scope(testbed_.group());
      const std::function<void()> scoped = batch_of(1);
      scope.end();
      check(scoped);
    }
    return total_wrong();
  }

 private:
  /// The total passes through the library under test, which must not be able to hide a count.
  std::size_t total_wrong() {
    auto wrong = static_cast<double>(result_.wrong);
    testbed_.combine({&wrong, 1}, ReduceOp::sum);
    return std::max(result_.wrong, static_cast<std::size_t>(wrong));
  }

  void call() { result_.algorithm = workload_.call(asked_, testbed_.stream()); }

  /// Runs `calls` on new inputs and poisoned outputs, and counts the wrong elements. Ranks whose
  /// approximate results differ count one each.
  void check(const std::function<void()>& calls) {
    testbed_.barrier();  // A peer's `get` may still be reading.
    testbed_.poison(workload_);
    testbed_.write_inputs(workload_, ++round_);
    testbed_.barrier();
    calls();
    testbed_.synchronize();
    result_.wrong += testbed_.count_wrong(workload_, round_);
    if (workload_.approximate &&
        count_distinct(testbed_, std::to_string(testbed_.hash_outputs(workload_))) > 1) {
      ++result_.wrong;
    }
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
  void sample_on_host() {
    const HostCall fresh{
        .prepare =
            [&] {
              testbed_.barrier();
              testbed_.write_inputs(workload_, ++round_);
              testbed_.barrier();  // Ranks may sleep in this one, and then leave it late.
            },
        .call = [&] { call(); },
        .check = [&] { result_.wrong += testbed_.count_wrong(workload_, round_); }};
    const auto sample = [&](std::size_t calls) {
      return time_on_host(testbed_.group(), {&fresh, 1}, {.timed = calls}).front();
    };
    const auto once = [&] { sample(1); };

    const Budget warm_up{request_.host_seconds / 10, 1, 200};
    const Budget samples{request_.host_seconds, 7, 5000};
    sample(afford(warm_up, once) - 1);
    result_.seconds = sample(request_.samples ? *request_.samples : afford(samples, once));
  }

  std::function<void()> batch_of(int calls) {
    std::function<void()> eager = [this, calls] {
      for (int index = 0; index < calls; ++index) call();
    };
    return request_.eager ? eager : capture(testbed_.stream(), eager);
  }

  void sample_on_gpu() {
    // The best of three, since one delay on any rank would leave a sample too few calls.
    const auto probe = [&] { return afford(kGpuCalls, [&] { call(); }); };
    result_.calls = request_.calls ? *request_.calls : std::max({probe(), probe(), probe()});
    const std::function<void()> batch = batch_of(result_.calls);
    const auto timed = [&] {
      result_.seconds = time_on_gpu(testbed_.group(), testbed_.stream(), batch,
                                    request_.samples.value_or(kGpuSamples));
    };

    if (request_.in_place) {  // Each call feeds on the last, so a single one is checked instead.
      timed();
      check(batch_of(1));
    } else {
      check(timed);
    }
    for (double& seconds : result_.seconds) seconds /= result_.calls;
  }

  Testbed& testbed_;
  const Request& request_;
  const Workload& workload_;
  Selection asked_;
  std::size_t round_ = 0;
  Measurement result_;
};

}  // namespace

Measurement measure(Testbed& testbed, const Workload& workload, Selection selection) {
  return Trial(testbed, workload, selection).run();
}

std::size_t verify(Testbed& testbed, const Workload& workload, Selection selection) {
  return Trial(testbed, workload, selection).verify();
}

}  // namespace symmem::cli
