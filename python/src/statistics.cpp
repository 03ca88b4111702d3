// `Group.statistics`, and what it returns.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "binding.hpp"
#include "membership.hpp"

namespace symmem::python {

void bind_statistics(nb::module_& module, nb::class_<Membership>& group) {
  using Seconds = std::chrono::duration<double>;
  nb::class_<CallStatistics>(module, "CallStatistics",
                             "The finished calls of one collective that ran on one kernel.")
      .def(
          "__init__",
          [](CallStatistics* self, std::string collective, std::string kernel, std::uint64_t calls,
             std::uint64_t bytes, double seconds) {
            new (self) CallStatistics{std::move(collective), std::move(kernel), calls, bytes,
                                      Seconds(seconds)};
          },
          "collective"_a, "kernel"_a, "calls"_a, "bytes"_a, "seconds"_a)
      .def_ro("collective", &CallStatistics::collective)
      .def_ro("kernel", &CallStatistics::kernel, "Empty for a call that has no choice of kernels.")
      .def_ro("calls", &CallStatistics::calls)
      .def_ro("bytes", &CallStatistics::bytes)
      .def_prop_ro(
          "seconds", [](const CallStatistics& self) { return self.time.count(); },
          "Waits included. On a GPU it is the kernel's time, and not the host's.")
      .def("__repr__", [](const CallStatistics& self) {
        return nb::str(
                   "CallStatistics(collective={!r}, kernel={!r}, calls={}, bytes={}, "
                   "seconds={:.6f})")
            .format(self.collective, self.kernel, self.calls, self.bytes, self.time.count());
      });

  const auto waited_for = [](const Statistics& self) {
    std::vector<double> seconds;
    seconds.reserve(self.waited_for.size());
    for (const auto& waited : self.waited_for) seconds.push_back(waited.count());
    return seconds;
  };
  nb::class_<Statistics>(module, "Statistics", "One rank's totals since its group was made.")
      .def(
          "__init__",
          [](Statistics* self, std::vector<CallStatistics> rows, const std::vector<double>& waits) {
            new (self)
                Statistics{std::move(rows), std::vector<Seconds>(waits.begin(), waits.end())};
          },
          "collectives"_a, "waited_for"_a)
      .def_prop_ro(
          "collectives", [](const Statistics& self) { return self.collectives; },
          "Sorted by collective, and then by kernel. Messages and signals are listed too.")
      .def_prop_ro("waited_for", waited_for,
                   "By rank: the seconds that this rank has waited for that one.")
      .def("__repr__", [](nb::handle self) {
        return nb::str("Statistics(collectives={}, waited_for={})")
            .format(self.attr("collectives"), self.attr("waited_for"));
      });

  const auto statistics = [](const Membership& self) {
    const auto shared = self.share();
    const Unlocked unlocked;
    return shared->statistics();
  };
  group.def("statistics", statistics,
            "This rank's calls so far, graph replays included, and how long it has waited for each "
            "rank. It does not wait for queued work.");
}

}  // namespace symmem::python
