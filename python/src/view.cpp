#include "view.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <cstdint>
#include <string>
#include <utility>

#include "arguments.hpp"
#include "dlpack.hpp"
#include "dlpack_vendor.hpp"
#include "pytorch.hpp"

namespace symmem::python {
namespace {

/// PyTorch gives pinned memory CUDA's type under ROCm too.
bool is_pinned(Place place) {
  if (place.device_type == nb::device::cuda_host::value) return true;
  return place.device_type == dlpack::kPinnedHost;
}

}  // namespace

Place place_of(Device device) {
  if (device.kind() == DeviceKind::cpu) return {nb::device::cpu::value, 0};
  return {dlpack::kGpu, device.ordinal()};
}

bool can_address(Device device, Place place) {
  if (place.device_type == nb::device::cpu::value) return device.kind() == DeviceKind::cpu;
  if (place.device_type == dlpack::kGpu)
    return device.kind() == DeviceKind::cuda && device.ordinal() == place.device_id;
  return is_pinned(place) || place.device_type == dlpack::kManaged;
}

bool has_streams(Place place) {
  return place.device_type == dlpack::kGpu || place.device_type == dlpack::kManaged;
}

namespace {

std::string describe(Place place) {
  if (place.device_type == nb::device::cpu::value) return "cpu";
  if (place.device_type == dlpack::kGpu) return "cuda:" + std::to_string(place.device_id);
  if (place.device_type == dlpack::kManaged) return "managed";
  return is_pinned(place) ? "pinned_host"
                          : "DLPack device type " + std::to_string(place.device_type);
}

View wrap(nb::handle array, nb::handle dtype) {
  View view = import_array(array, "array", DeviceKind::cuda);
  if (!dtype.is_none()) return view.as(to_data_type(dtype));
  view.require_type("array");
  return view;
}

View slice(const View& view, const nb::slice& range) {
  const AnyConstSpan span = view;
  const auto [start, stop, step, length] = range.compute(span.count);
  if (step != 1) reject("a view is contiguous, so a slice of it takes no step");
  View part = view;
  part.data += static_cast<std::size_t>(start) * size_of(span.type);
  part.bytes = length * size_of(span.type);
  return part;
}

nb::str represent(const View& view) {
  const AnyConstSpan span = view;
  return nb::str("<symmem.View of {} {} on {}>")
      .format(span.count, to_string(span.type), describe(view.place));
}

}  // namespace

View View::as(DataType other) const {
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(other) != 0) {
    reject("this memory is not aligned for " + std::string(to_string(other)));
  }
  View view = *this;
  view.type = other;
  view.bytes -= bytes % size_of(other);
  return view;
}

void View::require_on(Device device, std::string_view name) const {
  if (!can_address(device, place)) {
    reject(std::string(name) + " is on " + describe(place) + ", but must be on " +
           to_string(device));
  }
}

void View::require_writable(std::string_view name) const {
  if (read_only) reject(std::string(name) + " is read-only");
}

void View::require_type(std::string_view name) const {
  if (!type) {
    reject(std::string(name) +
           " has a dtype that symmem lacks; to move its bytes, pass symmem.View(array, \"uint8\")");
  }
}

void View::require_no_gradient(std::string_view name) const {
  if (library == Library::pytorch) pytorch::require_no_gradient(array, name);
}

void View::begin_write(std::string_view name) const {
  require_writable(name);
  if (library == Library::pytorch) pytorch::count_write(array);
}

void bind_view(nb::module_& module) {
  nb::class_<View>(module, "View",
                   "A flat, typed range of memory that keeps its owner alive. Pass it to a call, "
                   "or to any library's from_dlpack.")
      .def(
          "__init__",
          [](View* self, nb::handle array, nb::handle dtype) {
            new (self) View(wrap(array, dtype));
          },
          "array"_a, "dtype"_a = nb::none(), "The memory of an array, read as dtype if given.")
      .def_prop_ro("dtype", [](const View& view) { return to_string(AnySpan(view).type); })
      .def_prop_ro("device", [](const View& view) { return describe(view.place); })
      .def_prop_ro("address",
                   [](const View& view) { return reinterpret_cast<std::uintptr_t>(view.data); })
      .def_ro("nbytes", &View::bytes)
      .def(
          "view", [](const View& view, nb::handle dtype) { return view.as(to_data_type(dtype)); },
          "dtype"_a, "The same memory as all the whole elements of dtype that fit.")
      .def("__len__", [](const View& view) { return AnySpan(view).count; })
      .def("__getitem__", slice)
      .def("__repr__", represent)
      .def("__dlpack__",
           [](const View& view, const nb::kwargs& options) {
             return export_array(view).attr("__dlpack__")(**options);
           })
      .def("__dlpack_device__", [](const View& view) {
        return std::pair(view.place.device_type, view.place.device_id);
      });
}

}  // namespace symmem::python
