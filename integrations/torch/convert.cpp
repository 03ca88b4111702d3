#include "convert.hpp"

#include <c10/core/impl/VirtualGuardImpl.h>

#include "errors.hpp"

namespace symmem::pytorch {
namespace {

void* contiguous_data(const at::TensorBase& tensor) {
  require(tensor.layout() == c10::kStrided, "a tensor must be dense, and this one is ",
          tensor.layout());
  require(tensor.is_contiguous(), "a tensor must be contiguous, and this one has sizes ",
          tensor.sizes(), " and strides ", tensor.strides());
  return tensor.data_ptr();
}

}  // namespace

std::optional<DataType> find_data_type(c10::ScalarType type) noexcept {
  switch (type) {
    case c10::kDouble: return DataType::float64;
    case c10::kFloat: return DataType::float32;
    case c10::kHalf: return DataType::float16;
    case c10::kBFloat16: return DataType::bfloat16;
    case c10::kFloat8_e4m3fn: return DataType::float8_e4m3;
    case c10::kFloat8_e5m2: return DataType::float8_e5m2;
    case c10::kChar: return DataType::int8;
    case c10::kByte: return DataType::uint8;
    case c10::kInt: return DataType::int32;
    case c10::kUInt32: return DataType::uint32;
    case c10::kLong: return DataType::int64;
    case c10::kUInt64: return DataType::uint64;
    default: return std::nullopt;
  }
}

DataType to_data_type(c10::ScalarType type) {
  if (const auto found = find_data_type(type)) return *found;
  throw Error(ErrorCode::invalid_argument, c10::str("this call takes no tensor of type ", type));
}

std::string dtype_name(c10::ScalarType type) { return std::string(c10::getDtypeNames(type).first); }

AnySpan to_span(const at::TensorBase& tensor) {
  return {contiguous_data(tensor), static_cast<std::size_t>(tensor.numel()),
          to_data_type(tensor.scalar_type())};
}

AnySpan to_bytes(const at::TensorBase& tensor) {
  return {contiguous_data(tensor), tensor.nbytes(), DataType::uint8};
}

Device to_device(c10::Device device) {
  if (device.is_cpu()) return Device::cpu();
  require(device.is_cuda(), "a tensor must be on the CPU or a CUDA device, not on ", device);
  if (!device.has_index()) device = c10::impl::VirtualGuardImpl(c10::kCUDA).getDevice();
  return Device::cuda(device.index());
}

StreamView current_stream(c10::Device device) {
  if (!device.is_cuda()) return {};
  const c10::impl::VirtualGuardImpl cuda(c10::kCUDA);
  return static_cast<NativeStream>(cuda.getStreamNativeHandle(cuda.getStream(device)));
}

}  // namespace symmem::pytorch
