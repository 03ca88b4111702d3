#include "arguments.hpp"

#include <nanobind/stl/string_view.h>

#include <cstdint>

namespace symmem::python {

void reject_value(std::string_view name, std::string_view wanted, nb::handle value) {
  const nb::str shown = nb::str("{!r:.60}").format(value);
  reject(std::string(name) + " must be " + std::string(wanted) + ", not " + shown.c_str());
}

std::string_view to_text(nb::handle value, std::string_view name) {
  std::string_view text;
  if (!nb::try_cast(value, text)) reject_value(name, "a string", value);
  return text;
}

double to_real(nb::handle value, std::string_view name) {
  double real = 0;
  if (!nb::try_cast(value, real)) reject_value(name, "a number", value);
  return real;
}

nb::list to_list(nb::handle value, std::string_view name) {
  if (!nb::isinstance<nb::iterable>(value)) reject_value(name, "a sequence", value);
  return nb::list(value);
}

nb::handle to_callable(nb::handle value, std::string_view name) {
  if (PyCallable_Check(value.ptr()) == 0) reject_value(name, "callable", value);
  return value;
}

std::optional<int> to_optional_int(nb::handle value, std::string_view name) {
  if (value.is_none()) return std::nullopt;
  return to_integer<int>(value, name);
}

std::vector<std::size_t> to_counts(nb::handle value) {
  std::vector<std::size_t> counts;
  if (value.is_none()) return counts;
  for (const nb::handle count : to_list(value, "counts")) {
    counts.push_back(to_integer<std::size_t>(count, "each count"));
  }
  return counts;
}

std::optional<Timeout> to_timeout(nb::handle value, std::string_view name) {
  if (value.is_none()) return std::nullopt;
  if (double seconds = 0; nb::try_cast(value, seconds)) return Timeout(seconds);
  if (!nb::hasattr(value, "total_seconds")) {
    reject_value(name, "a number of seconds or a timedelta", value);
  }
  return Timeout(to_real(value.attr("total_seconds")(), name));
}

namespace {

nb::object stream_handle(nb::handle stream) {
  if (PyLong_Check(stream.ptr())) return nb::borrow(stream);
  if (nb::object handle = nb::getattr(stream, "cuda_stream", nb::handle()); handle.is_valid()) {
    return handle;
  }
  if (!nb::hasattr(stream, "__cuda_stream__")) {
    reject_value("stream", "an integer handle or an object with cuda_stream or __cuda_stream__",
                 stream);
  }
  const nb::object version_and_handle = call_python(stream.attr("__cuda_stream__"));
  return version_and_handle[1];
}

}  // namespace

StreamView to_stream(nb::handle value) {
  return reinterpret_cast<NativeStream>(to_integer<std::uintptr_t>(stream_handle(value), "stream"));
}

Device to_device(nb::handle value) {
  if (nb::isinstance<Device>(value)) return nb::cast<Device>(value);
  return Device::parse(to_text(nb::str(value), "device"));
}

DataType to_data_type(nb::handle value) {
  if (value.is(reinterpret_cast<PyObject*>(&PyFloat_Type)) ||
      value.is(reinterpret_cast<PyObject*>(&PyLong_Type))) {
    reject_value("dtype", "a type of a stated width, such as \"float32\"", value);
  }
  const nb::str printed(value.is_type() ? nb::getattr(value, "__name__") : nb::borrow(value));
  std::string_view name = to_text(printed, "dtype");
  if (constexpr std::string_view kPrefix = "torch."; name.starts_with(kPrefix)) {
    name.remove_prefix(kPrefix.size());
  }
  return name == "float8_e4m3fn" ? DataType::float8_e4m3 : parse_data_type(name);
}

}  // namespace symmem::python
