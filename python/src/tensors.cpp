#include "tensors.hpp"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <utility>

namespace symmem::python::pytorch {
namespace {

/// Looked up once, and kept until the process ends.
struct TensorNames {
  static const TensorNames& get() {
    static const TensorNames kNames;
    return kNames;
  }

  nb::handle torch = nb::handle(imported_module("torch")).inc_ref();
  nb::handle strided = nb::getattr(torch, "strided").release();
  nb::handle empty_like = nb::getattr(torch, "empty_like").release();
  nb::handle contiguous = PyUnicode_InternFromString("contiguous");
  nb::handle data_ptr = PyUnicode_InternFromString("data_ptr");
  nb::handle device = PyUnicode_InternFromString("device");
  nb::handle dtype = PyUnicode_InternFromString("dtype");
  nb::handle layout = PyUnicode_InternFromString("layout");
  nb::handle nbytes = PyUnicode_InternFromString("nbytes");
  nb::handle shape = PyUnicode_InternFromString("shape");
};

DataType data_type_of(nb::handle dtype) {
  static const std::vector kTypes = [] {
    std::vector<std::pair<nb::handle, DataType>> types;
    for (const auto& [name, type] : {std::pair{"bfloat16", DataType::bfloat16},
                                     {"float16", DataType::float16},
                                     {"float32", DataType::float32},
                                     {"float64", DataType::float64},
                                     {"float8_e4m3fn", DataType::float8_e4m3},
                                     {"float8_e5m2", DataType::float8_e5m2},
                                     {"int8", DataType::int8},
                                     {"int32", DataType::int32},
                                     {"int64", DataType::int64},
                                     {"uint8", DataType::uint8},
                                     {"uint32", DataType::uint32},
                                     {"uint64", DataType::uint64}}) {
      types.emplace_back(nb::getattr(TensorNames::get().torch, name).release(), type);
    }
    return types;
  }();
  for (const auto& [known, type] : kTypes) {
    if (dtype.is(known)) return type;
  }
  reject(std::string("this call takes no tensor of type ") + nb::str(dtype).c_str());
}

}  // namespace

std::string to_string(const Sizes& sizes) { return nb::str(nb::cast(sizes)).c_str(); }

Packed::Packed(nb::handle tensor, std::string_view name, nb::handle device) {
  const TensorNames& names = TensorNames::get();
  if (const nb::object found = tensor.attr(names.device); !found.equal(device)) {
    reject(nb::str("{} is on {}, but must be on {}").format(name, found, device).c_str());
  }
  if (const nb::object found = tensor.attr(names.layout); !found.is(names.strided)) {
    reject(nb::str("{} must be dense, not {}").format(name, found).c_str());
  }
  tensor_ = tensor.attr(names.contiguous)();
}

Packed Packed::empty_like() const { return Packed(TensorNames::get().empty_like(tensor_)); }

Packed Packed::empty(const Sizes& sizes, const char* dtype) const {
  return Packed(tensor_.attr("new_empty")(sizes, "dtype"_a = TensorNames::get().torch.attr(dtype)));
}

Sizes Packed::sizes() const { return nb::cast<Sizes>(tensor_.attr(TensorNames::get().shape)); }

AnySpan Packed::span() const {
  return as(data_type_of(nb::getattr(tensor_, TensorNames::get().dtype)));
}

AnySpan Packed::as(DataType type) const {
  const TensorNames& names = TensorNames::get();
  return {reinterpret_cast<void*>(nb::cast<std::uintptr_t>(tensor_.attr(names.data_ptr)())),
          nb::cast<std::size_t>(tensor_.attr(names.nbytes)) / size_of(type), type};
}

}  // namespace symmem::python::pytorch
