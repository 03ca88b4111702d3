// Arrays in and out through DLPack, with no copy. Importing synchronises no stream.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "view.hpp"

namespace symmem::python {

/// What `__cuda_array_interface__` calls the default stream, since it forbids 0.
inline constexpr std::uintptr_t kLegacyStream = 1;

/// The memory of a contiguous array, which errors call `name`. With `consumer` set to `cpu` the
/// array is not asked where it lies first, which only GPU arrays need.
View import_array(nb::handle array, std::string_view name, DeviceKind consumer);

/// The same, for memory that `device` must be able to address.
View import_array(nb::handle array, std::string_view name, Device device);

/// The current stream of the library behind a GPU array, if it tells through DLPack's C functions.
std::optional<StreamView> producers_stream(const View& view);

/// Has the library behind a GPU array hold `stream` back until its work on the array is done.
void await_producer(const View& view, StreamView stream);

/// An object with `__dlpack__` that keeps the view's owner alive.
nb::object export_array(const View& view);

}  // namespace symmem::python
