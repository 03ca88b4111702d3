#include "c10d/binding.hpp"

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <pybind11/stl.h>

#include "c10d/backend.hpp"
#include "c10d/registry.hpp"

// As in <torch/csrc/utils/pybind.h>, which takes far longer to compile.
PYBIND11_DECLARE_HOLDER_TYPE(T, c10::intrusive_ptr<T>, true)

namespace symmem::pytorch::distributed {

namespace py = pybind11;

void bind_backend(py::module_& module) {
  // `world` is the default process group's back end, if that is symmem, and has these `ranks`.
  const auto make = [](c10::intrusive_ptr<c10d::Store> store, int rank, int size, std::string name,
                       std::int64_t timeout_ms, const Backend* world, std::vector<int> ranks,
                       bool drain_is_set, bool nccl_between_islands) {
    const py::gil_scoped_release unlocked;
    const bool watched = world != nullptr && std::ssize(ranks) == size;
    Membership membership{
        .store = std::move(store),
        .rank = rank,
        .size = size,
        .name = std::move(name),
        .has_left = watched ? among(std::move(ranks), world->departures()) : HasLeft(),
        .drain = drain_is_set ? std::nullopt : std::optional(Drain::on_abort),
        .nccl_between_islands = nccl_between_islands};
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
