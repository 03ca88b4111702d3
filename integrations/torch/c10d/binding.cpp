#include "c10d/binding.hpp"

#include <chrono>
#include <cstdint>
#include <numeric>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <pybind11/stl.h>

#include <symmem/statistics.hpp>

#include "c10d/backend.hpp"
#include "c10d/registry.hpp"

// As in <torch/csrc/utils/pybind.h>, which takes far longer to compile.
PYBIND11_DECLARE_HOLDER_TYPE(T, c10::intrusive_ptr<T>, true)

namespace symmem::pytorch::distributed {

namespace py = pybind11;

namespace {

/// For each symmem group of the back end: its rows of calls, and its waits by global rank.
auto statistics_of(const Backend& backend) {
  using Row = std::tuple<std::string, std::string, std::uint64_t, std::uint64_t, double>;
  using Wait = std::pair<int, double>;
  std::vector<std::pair<std::vector<Row>, std::vector<Wait>>> all;
  for (const Group& group : backend.groups()) {
    const Statistics statistics = translate_errors([&] { return group.statistics(); });
    auto& [rows, waits] = all.emplace_back();
    for (const CallStatistics& row : statistics.collectives) {
      rows.emplace_back(row.collective, row.kernel, row.calls, row.bytes, row.time.count());
    }
    for (auto waited = statistics.waited_for.begin(); const int rank : group.global_ranks()) {
      waits.emplace_back(rank, waited++->count());
    }
  }
  return all;
}

}  // namespace

void bind_backend(py::module_& module) {
  // `world` is the default process group's back end, if that is symmem, and has these `ranks`.
  // They are none for that group itself.
  const auto make = [](c10::intrusive_ptr<c10d::Store> store, int rank, int size, std::string name,
                       std::string description, std::int64_t timeout_ms, const Backend* world,
                       std::vector<int> ranks, bool drain_is_set, bool nccl_between_islands,
                       bool recorded, bool timed) {
    const py::gil_scoped_release unlocked;
    const bool watched = world != nullptr && std::ssize(ranks) == size;
    if (std::ssize(ranks) != size) {
      ranks.resize(size);
      std::iota(ranks.begin(), ranks.end(), 0);
    }
    Membership membership{
        .store = std::move(store),
        .rank = rank,
        .size = size,
        .name = std::move(name),
        .description = std::move(description),
        .global_ranks = ranks,
        .has_left = watched ? among(std::move(ranks), world->departures()) : HasLeft(),
        .drain = drain_is_set ? std::nullopt : std::optional(Drain::on_abort),
        .nccl_between_islands = nccl_between_islands,
        .recorded = recorded,
        .timed = timed};
    return c10::make_intrusive<Backend>(std::move(membership),
                                        std::chrono::milliseconds(timeout_ms));
  };
  const auto copy = [](const BackendOptions& options, const py::args& /*memo*/) {
    return c10::make_intrusive<BackendOptions>(options);
  };
  py::class_<BackendOptions, c10d::Backend::Options, c10::intrusive_ptr<BackendOptions>>(module,
                                                                                         "Options")
      .def("__copy__", copy)
      .def("__deepcopy__", copy);

  // torch.distributed takes a back end that can split to have the last two of these, as NCCL has.
  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
      .def(py::init(make))
      .def("drop_batch", &Backend::drop_batch, py::call_guard<py::gil_scoped_release>())
      .def("group_statistics", statistics_of, py::call_guard<py::gil_scoped_release>())
      .def("suspend", &Backend::suspend, py::call_guard<py::gil_scoped_release>())
      .def("resume", &Backend::resume, py::call_guard<py::gil_scoped_release>())
      .def(
          "has_left",
          [](const Backend& backend, int rank) {
            const HasLeft has_left = backend.departures();
            return has_left && has_left(rank);
          },
          py::call_guard<py::gil_scoped_release>())
      .def("memory_stats", &Backend::getMemoryStats)
      .def("perform_nocolor_split", [](const Backend&, const py::object& /*device*/) {})
      .def_property_readonly("options", [](Backend& backend) {
        return c10::static_intrusive_pointer_cast<BackendOptions>(backend.getBackendOptions());
      });

  module.def("settle", settle_communicators, py::call_guard<py::gil_scoped_release>());
}

c10::intrusive_ptr<c10d::Backend> make_engine(const char* name,
                                              const c10::intrusive_ptr<c10d::Store>& store,
                                              int rank, int size, double timeout_seconds) {
  const py::gil_scoped_acquire locked;
  const py::object engine = py::module_::import("symmem.torch._c10d")
                                .attr("make_engine")(name, store, rank, size, timeout_seconds);
  return c10::intrusive_ptr<c10d::Backend>::reclaim_copy(engine.cast<c10d::Backend*>());
}

}  // namespace symmem::pytorch::distributed
