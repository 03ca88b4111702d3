// nanobind's own import is not used: it lets the producer synchronise streams, which breaks graph
// capture, it cannot say why it refused an array, and it takes PyTorch's slow path.
#include "dlpack.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "arguments.hpp"
#include "dlpack_vendor.hpp"
#include "pytorch.hpp"

namespace symmem::python {
namespace {

using Code = nb::dlpack::dtype_code;
using Tensor = nb::dlpack::dltensor;

// The layouts of DLPack's major version 1 that nanobind does not declare.
struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

struct VersionedTensor {
  static constexpr std::uint64_t kReadOnly = 1;

  Version version;
  void* context;
  void* deleter;
  std::uint64_t flags;
  Tensor tensor;
};

struct ExchangeTable {
  Version version;
  void* older_table;
  std::array<void*, 3> owning_functions;
  int (*describe)(void* array, Tensor* tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, NativeStream* stream);
};

struct Format {
  DataType type;
  Code code;

  [[nodiscard]] nb::dlpack::dtype dtype() const {
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(size_of(type) * 8), 1};
  }
};

constexpr std::array kFormats{
    Format{DataType::float32, Code::Float},
    Format{DataType::bfloat16, Code::Bfloat},
    Format{DataType::float16, Code::Float},
    Format{DataType::float64, Code::Float},
    Format{DataType::float8_e4m3, Code::Float8_E4M3FN},
    Format{DataType::float8_e5m2, Code::Float8_E5M2},
    Format{DataType::int8, Code::Int},
    Format{DataType::int32, Code::Int},
    Format{DataType::int64, Code::Int},
    Format{DataType::uint8, Code::UInt},
    Format{DataType::uint32, Code::UInt},
    Format{DataType::uint64, Code::UInt},
};

/// Objects that every import needs. They are made once and kept until the process ends.
struct Constants {
  static nb::handle intern(const char* text) { return PyUnicode_InternFromString(text); }

  nb::handle exchange = intern("__dlpack_c_exchange_api__");
  nb::handle dlpack = intern("__dlpack__");
  nb::handle dlpack_device = intern("__dlpack_device__");
  nb::handle no_synchronization = nb::int_(-1).release();
  nb::handle no_arguments = nb::tuple().release();
  nb::handle version = nb::make_tuple(1, 1).release();
  nb::handle version_keyword = intern("max_version");
  nb::handle stream_keyword = intern("stream");
};

const Constants& constants() {
  static const Constants kConstants;
  return kConstants;
}

View view_of(const Tensor& tensor, std::string_view name, nb::object owner, bool read_only) {
  std::int64_t count = 1;
  bool contiguous = true;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const std::int64_t extent = tensor.shape[axis];
    contiguous &= tensor.strides == nullptr || extent == 1 || tensor.strides[axis] == count;
    count *= extent;
  }
  if (!contiguous && count != 0) {
    reject(std::string(name) + " is not contiguous in row-major order; pass a contiguous copy");
  }
  const auto* format = std::ranges::find(kFormats, tensor.dtype, &Format::dtype);
  return {.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
          .bytes = static_cast<std::size_t>(count) * tensor.dtype.bits * tensor.dtype.lanes / 8,
          .type = format != kFormats.end() ? std::optional(format->type) : std::nullopt,
          .place = tensor.device,
          .read_only = read_only,
          .owner = std::move(owner)};
}

/// The C functions of a type that has them, as PyTorch's tensors do.
const ExchangeTable* exchange_table(nb::handle type) {
  const nb::object capsule = nb::getattr(type, constants().exchange, nb::none());
  const ExchangeTable* table = nullptr;
  if (constexpr auto kName = "dlpack_exchange_api"; PyCapsule_IsValid(capsule.ptr(), kName) != 0) {
    table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), kName));
    if (table->version.major != 1 || table->describe == nullptr) table = nullptr;
  }
  return table;
}

Library library_of(nb::handle type) {
  const auto derives_from = [&](const char* module, const char* name) {
    const nb::handle imported = imported_module(module);
    const nb::object base = imported ? nb::getattr(imported, name, nb::none()) : nb::none();
    return base.is_type() && PyObject_IsSubclass(type.ptr(), base.ptr()) == 1;
  };
  if (derives_from("torch", "Tensor")) return Library::pytorch;
  return derives_from("cupy", "ndarray") ? Library::cupy : Library::other;
}

struct Producer {
  const ExchangeTable* table = nullptr;
  Library library = Library::other;
};

/// The last answer is cached, with a reference to the type so that no other can take its address.
Producer producer_of(nb::handle array) {
  static nb::handle last_type;
  static Producer last;
  const nb::handle type = array.type();
  if (type.is(last_type)) return last;

  const Producer producer{exchange_table(type), library_of(type)};
  last = producer;
  std::exchange(last_type, type.inc_ref()).dec_ref();
  return producer;
}

Place ask_place(nb::handle array) {
  const nb::object place = call_python(array.attr(constants().dlpack_device));
  return {nb::cast<int>(nb::int_(place[0])), nb::cast<int>(nb::int_(place[1]))};
}

/// `stream` is null for memory that has no streams.
nb::object request_capsule(nb::handle array, nb::handle stream) {
  const Constants& known = constants();
  const nb::object method = array.attr(known.dlpack);
  const nb::dict keywords;
  keywords[known.version_keyword] = known.version;
  if (stream) keywords[known.stream_keyword] = stream;
  const ParkAtExit park;
  PyObject* capsule = PyObject_Call(method.ptr(), known.no_arguments.ptr(), keywords.ptr());
  if (capsule != nullptr) return nb::steal(capsule);
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();

  PyErr_Clear();  // The producer predates DLPack 1.0.
  return stream ? method("stream"_a = stream) : method();
}

View exchange(nb::handle array, std::string_view name, DeviceKind consumer) {
  if (const ExchangeTable* table = producer_of(array).table) {
    Tensor tensor;
    if (table->describe(array.ptr(), &tensor) != 0) throw nb::python_error();
    return view_of(tensor, name, nb::borrow(array), false);
  }

  // The capsule is never marked as consumed, so dropping it gives the memory back.
  const bool streams = consumer == DeviceKind::cuda && has_streams(ask_place(array));
  const nb::object capsule =
      request_capsule(array, streams ? constants().no_synchronization : nb::handle());
  if (constexpr auto kName = "dltensor_versioned"; PyCapsule_IsValid(capsule.ptr(), kName) != 0) {
    const auto* held = static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), kName));
    if (held->version.major != 1) reject(std::string(name) + " needs a newer DLPack than 1");
    return view_of(held->tensor, name, capsule, (held->flags & VersionedTensor::kReadOnly) != 0);
  }
  const auto* tensor = static_cast<Tensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (tensor == nullptr) throw nb::python_error();
  return view_of(*tensor, name, capsule, false);
}

/// NumPy holds bf16 and fp8 through `ml_dtypes`, but exports them only as integers.
std::optional<View> import_extension_float(nb::handle array, std::string_view name,
                                           DeviceKind consumer) {
  const nb::object dtype = nb::getattr(array, "dtype", nb::none());
  const std::string printed = nb::str(dtype).c_str();
  if (printed != "bfloat16" && printed != "float8_e4m3fn" && printed != "float8_e5m2") {
    return std::nullopt;
  }
  const DataType type = to_data_type(dtype);
  const nb::object integers = array.attr("view")(size_of(type) == 2 ? "uint16" : "uint8");
  return exchange(integers, name, consumer).as(type);
}

View import_memory(nb::handle array, std::string_view name, DeviceKind consumer) {
  try {
    return exchange(array, name, consumer);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    if (!nb::hasattr(array, constants().dlpack)) {
      reject_value(name, "an array that has __dlpack__", array);
    }
    if (auto view = import_extension_float(array, name, consumer)) return *std::move(view);
    const std::string cause = nb::str(error.value()).c_str();  // PyTorch's ends in a backtrace.
    reject(std::string(name) +
           " cannot be shared through DLPack: " + cause.substr(0, cause.find('\n')));
  }
}

}  // namespace

View import_array(nb::handle array, std::string_view name, DeviceKind consumer) {
  if (nb::isinstance<View>(array)) return nb::cast<const View&>(array);
  View view = import_memory(array, name, consumer);
  view.array = nb::borrow(array);
  view.library = producer_of(array).library;
  if (view.library == Library::pytorch) pytorch::require_plain_values(array, name);
  return view;
}

View import_array(nb::handle array, std::string_view name, Device device) {
  View view = import_array(array, name, device.kind());
  view.require_on(device, name);
  return view;
}

std::optional<StreamView> producers_stream(const View& view) {
  const ExchangeTable* table = producer_of(view.array).table;
  if (table == nullptr) return std::nullopt;
  NativeStream stream = nullptr;
  if (table->current_stream(dlpack::kGpu, view.place.device_id, &stream) != 0) {
    throw nb::python_error();
  }
  return stream;
}

void await_producer(const View& view, StreamView stream) {
  const auto handle = reinterpret_cast<std::uintptr_t>(stream.native());
  request_capsule(view.array, nb::int_(handle != 0 ? handle : dlpack::kDefaultStream));
}

nb::object export_array(const View& view) {
  const AnySpan span = view;
  const nb::dlpack::dtype dtype = std::ranges::find(kFormats, span.type, &Format::type)->dtype();
  const auto make = [&]<class... Access>() {
    return nb::cast(
        nb::ndarray<nb::array_api, Access...>(span.data, {span.count}, view.owner, {}, dtype,
                                              view.place.device_type, view.place.device_id),
        nb::rv_policy::reference);
  };
  return view.read_only ? make.operator()<nb::ro>() : make.operator()<>();
}

}  // namespace symmem::python
