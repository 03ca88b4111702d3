#include "plan/signature.hpp"

#include <charconv>

#include <symmem/limits.hpp>

#include "base/concat.hpp"
#include "plan/router_detail.hpp"
#include "plan/user_names.hpp"

namespace symmem::plan {
namespace {

static_assert(UserDetail{kMaxUserNames, 256, 1024}.pack() == (1 << Signature::kDetailBits) - 1);
static_assert(NormDetail{kMaxNormRowBytes / 2, Quantization::nvfp4, kAllDataTypes.back(), true}
                  .pack() < 1 << Signature::kDetailBits);

/// The shortest text that tells `value` from every other float.
std::string exactly(float value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

std::string describe_norm(const Signature& signature) {
  const auto norm = NormDetail::unpack(signature.detail);
  std::string output;
  if (norm.output_type != signature.type) output = concat(", to ", norm.output_type);
  if (norm.quantization != Quantization::none) output = concat(", to ", norm.quantization);
  return concat(signature.operation, "(", signature.count, " x ", signature.type, ", rows of ",
                norm.row_length, output, norm.scaled ? ", scaled" : "", ", epsilon ",
                exactly(std::bit_cast<float>(signature.tag)), ", ", signature.kernel, ")");
}

std::string describe_transfer(const Signature& signature) {
  const auto transfer = RouterDetail::unpack(signature.detail);
  std::string text = concat(signature.operation, "(router ", signature.tag);
  if (signature.operation == Operation::receive) {
    text += transfer.combines ? ", a combine" : ", a dispatch";
  }
  if (transfer.resolves) text += ", new route";
  text += concat(", rows of ", signature.count, " x ", signature.type);
  if (transfer.quantization != Quantization::none) text += concat(", to ", transfer.quantization);
  if (transfer.scale_length != 0) {
    text += concat(", scales of ", transfer.scale_length, " x ", transfer.scale_type);
  }
  if (transfer.weighted) text += transfer.combines ? ", values" : ", weights";
  return concat(text, ", ", signature.kernel, ")");
}

}  // namespace

std::string_view to_string(Operation operation) noexcept {
  switch (operation) {
    case Operation::user_kernel: return "a user's kernel";
    case Operation::put_signal: return "put_signal";
    case Operation::wait_signal: return "wait_signal";
    case Operation::send: return "send";
    case Operation::recv: return "recv";
    case Operation::send_recv: return "send_recv";
    case Operation::put: return "put";
    case Operation::get: return "get";
    case Operation::synchronize: return "synchronize";
    case Operation::channel_barrier:
    case Operation::barrier: return "barrier";
    case Operation::all_reduce: return "all_reduce";
    case Operation::reduce: return "reduce";
    case Operation::reduce_scatter: return "reduce_scatter";
    case Operation::all_reduce_rms_norm: return "all_reduce_rms_norm";
    case Operation::all_gather: return "all_gather";
    case Operation::broadcast: return "broadcast";
    case Operation::gather: return "gather";
    case Operation::scatter: return "scatter";
    case Operation::all_to_all: return "all_to_all";
    case Operation::all_to_all_uneven: return "all_to_all_uneven";
    case Operation::user_collective: return "a user's collective";
    case Operation::set_map: return "set_map";
    case Operation::resolve: return "resolve";
    case Operation::dispatch: return "dispatch";
    case Operation::combine: return "combine";
    case Operation::send_dispatch: return "send_dispatch";
    case Operation::send_combine: return "send_combine";
    case Operation::receive: return "receive";
  }
  return "an unknown operation";
}

std::string_view name_of(const Signature& signature) noexcept {
  if (signature.operation == Operation::user_collective) {
    const std::string_view name = user_name(UserDetail::unpack(signature.detail).number);
    if (!name.empty()) return name;
  }
  return to_string(signature.operation);
}

std::string describe(const Signature& signature) {
  if (signature == kSetUp) return "set-up";
  const auto& [count, detail, operation, type, op, kernel, tag] = signature;
  const std::string data = concat(count, " x ", type);
  const std::string root = concat(", root ", detail);
  const std::string layout = detail != 0 ? concat(", layout digest ", detail) : "";
  const auto call = [&](const auto&... arguments) {
    return concat(name_of(signature), "(", arguments...,
                  signature.tag != 0 ? concat(", tag ", signature.tag) : "", ")");
  };

  switch (operation) {
    case Operation::put_signal:
    case Operation::wait_signal:
    case Operation::channel_barrier: return call("channel ", count);
    case Operation::send:
    case Operation::recv:
    case Operation::put:
    case Operation::get: return call(data);
    case Operation::send_recv: return call(count, " messages");
    case Operation::all_reduce:
    case Operation::reduce_scatter: return call(data, ", ", op, layout, ", ", kernel);
    case Operation::reduce: return call(data, ", ", op, root, ", ", kernel);
    case Operation::all_reduce_rms_norm: return describe_norm(signature);
    case Operation::all_gather:
    case Operation::all_to_all: return call(data, layout, ", ", kernel);
    case Operation::broadcast:
    case Operation::gather:
    case Operation::scatter: return call(data, root, ", ", kernel);
    case Operation::all_to_all_uneven:
      return call(type, detail == kHostCounts ? ", host counts" : "");
    case Operation::user_collective: {
      const auto user = UserDetail::unpack(detail);
      return call(data, ", grid ", user.blocks, " x ", user.threads);
    }
    case Operation::set_map: return concat(operation, "(router ", tag, ", digest ", detail, ")");
    case Operation::resolve: return concat(operation, "(router ", tag, ")");
    case Operation::dispatch:
    case Operation::combine:
    case Operation::send_dispatch:
    case Operation::send_combine:
    case Operation::receive: return describe_transfer(signature);
    case Operation::barrier: return concat(operation, tag != 0 ? concat("(tag ", tag, ")") : "");
    case Operation::user_kernel:
    case Operation::synchronize: break;
  }
  return concat(operation);
}

}  // namespace symmem::plan
