#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <ATen/ops/empty.h>
#include <ATen/ops/view_as_real.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "c10d/collectives.hpp"
#include "c10d/staging.hpp"
#include "c10d/tags.hpp"
#include "convert.hpp"
#include "errors.hpp"

namespace symmem::pytorch::distributed {
namespace {

using TorchOp = c10d::ReduceOp;

/// Carries out one of PyTorch's reductions on one of its types with those that symmem has.
class Arithmetic {
 public:
  Arithmetic(const TorchOp& op, const at::Tensor& tensor)
      : asked_(op),
        type_(tensor.scalar_type()),
        op_(type_ == at::kBool ? on_truths() : on_numbers()) {
    require(!tensor.is_complex() || op_ == ReduceOp::sum || op_ == ReduceOp::avg,
            "complex numbers have no ", to_string(op_));
    require(op.op_ != TorchOp::PREMUL_SUM || tensor.is_floating_point() || tensor.is_complex(),
            "PREMUL_SUM takes floating-point tensors, not ", type_);
  }

  [[nodiscard]] ReduceOp op() const { return op_; }

  /// What this rank contributes: `tensor` itself, if it can be.
  [[nodiscard]] at::Tensor input(const at::Tensor& tensor) const {
    if (asked_.op_ == TorchOp::PREMUL_SUM) return readable(scaled(tensor));
    return readable(widens() ? tensor.to(at::kInt) : tensor);
  }

  [[nodiscard]] at::Tensor output(const at::Tensor& tensor) const {
    return widens() ? at::empty(tensor.sizes(), tensor.options().dtype(at::kInt))
                    : writable(tensor);
  }

  [[nodiscard]] AnySpan span(const at::Tensor& staged) const {
    if (type_ == at::kBool) return to_bytes(staged);
    return staged.is_complex() ? to_span(at::view_as_real(staged)) : to_span(staged);
  }

 private:
  [[nodiscard]] bool widens() const { return type_ == at::kShort || type_ == at::kUInt16; }

  [[nodiscard]] ReduceOp on_numbers() const {
    switch (asked_.op_) {
      case TorchOp::SUM:
      case TorchOp::PREMUL_SUM: return ReduceOp::sum;
      case TorchOp::AVG: return ReduceOp::avg;
      case TorchOp::PRODUCT: return ReduceOp::prod;
      case TorchOp::MIN: return ReduceOp::min;
      case TorchOp::MAX: return ReduceOp::max;
      case TorchOp::BAND: return ReduceOp::bit_and;
      case TorchOp::BOR: return ReduceOp::bit_or;
      case TorchOp::BXOR: return ReduceOp::bit_xor;
      default: throw Error(ErrorCode::invalid_argument, "unknown reduction");
    }
  }

  /// A sum of booleans is their "or", which keeps each byte 0 or 1.
  [[nodiscard]] ReduceOp on_truths() const {
    const ReduceOp op = on_numbers();
    require(op != ReduceOp::avg, "bool tensors have no average");
    return op == ReduceOp::sum ? ReduceOp::max : op;
  }

  [[nodiscard]] at::Tensor scaled(const at::Tensor& tensor) const {
    const auto* factor =
        dynamic_cast<const c10d::NCCLPreMulSumSupplement*>(asked_.supplement_.get());
    require(factor != nullptr, "PREMUL_SUM has no factor");
    if (!factor->tensor_factor.defined()) return tensor.mul(factor->double_factor);
    const at::Tensor& scalar = factor->tensor_factor;
    if (scalar.is_cuda()) {  // The caller may free it before a side stream has read it.
      const c10::impl::VirtualGuardImpl cuda(c10::kCUDA);
      cuda.recordDataPtrOnStream(scalar.storage().data_ptr(), cuda.getStream(scalar.device()));
    }
    return tensor.mul(scalar.reshape({})).to(type_);
  }

  const TorchOp& asked_;
  at::ScalarType type_;
  ReduceOp op_;
};

/// Ranks may differ in the factor of `PREMUL_SUM`, which each applies to its own input.
std::uint32_t reduction_tag(at::TensorList tensors, const TorchOp& op) {
  return collective_tag(tensors,
                        op.op_ == TorchOp::PREMUL_SUM ? Variant::premul_sum : Variant::plain);
}

void reduce_scatter_one(const Invocation& call, const TorchOp& op, std::uint32_t tag,
                        const at::Tensor& input, const at::Tensor& output,
                        std::span<const std::size_t> counts = {}) {
  const Arithmetic arithmetic(op, input);
  const at::Tensor out = arithmetic.output(output);
  const at::Tensor in =
      apart_or_in_place(arithmetic.input(input), out, call.group.rank() * out.nbytes());
  call.group.reduce_scatter(
      arithmetic.span(in), arithmetic.span(out),
      call.with(ReduceScatterOptions{.op = arithmetic.op(), .counts = counts, .tag = tag}));
  write_back(output, out);
}

}  // namespace

void all_reduce(const Invocation& call, const TorchOp& op) {
  const std::uint32_t tag = reduction_tag(call.outputs, op);
  Tensors copies;  // What a list's tensors share must not be reduced twice.
  if (any_overlap(call.outputs)) {
    for (const at::Tensor& tensor : call.outputs) copies.push_back(tensor.clone());
  }
  for (std::size_t index = 0; index < call.outputs.size(); ++index) {
    const at::Tensor& tensor = call.outputs[index];
    const Arithmetic arithmetic(op, tensor);
    const at::Tensor staged = arithmetic.input(copies.empty() ? tensor : copies[index]);
    const AnySpan data = arithmetic.span(staged);
    call.group.all_reduce(data, data, call.with(ReduceOptions{.op = arithmetic.op(), .tag = tag}));
    write_back(tensor, staged);
  }
}

void reduce(const Invocation& call, const TorchOp& op, int root) {
  const std::uint32_t tag = reduction_tag(call.outputs, op);
  for (const at::Tensor& tensor : call.outputs) {
    const Arithmetic arithmetic(op, tensor);
    const at::Tensor staged = arithmetic.input(tensor);
    const AnySpan data = arithmetic.span(staged);
    call.group.reduce(data, data, root,
                      call.with(ReduceOptions{.op = arithmetic.op(), .tag = tag}));
    if (call.group.rank() == root) write_back(tensor, staged);
  }
}

void reduce_scatter(const Invocation& call, const TorchOp& op) {
  require_pairs(call.inputs, call.outputs);
  const std::uint32_t tag = reduction_tag(call.inputs, op);
  for (std::size_t index = 0; index < call.inputs.size(); ++index) {
    reduce_scatter_one(call, op, tag, call.inputs[index], call.outputs[index]);
  }
}

void reduce_scatter_list(const Invocation& call, const TorchOp& op) {
  require_one_for_each_rank(call.inputs, call.group.size());
  const at::Tensor& output = only(call.outputs);
  std::vector<std::size_t> counts;
  counts.reserve(call.inputs.size());
  for (const at::Tensor& part : call.inputs) {
    counts.push_back(part.numel() * (part.is_complex() ? 2 : 1));
  }
  reduce_scatter_one(call, op, reduction_tag(output, op), pack(call.inputs, output), output,
                     counts);
}

}  // namespace symmem::pytorch::distributed
