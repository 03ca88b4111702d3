// Functions as kernels for PyTorch's dispatcher.
//
// They are boxed, because an unboxed kernel must have the very C++ signature of the one that it
// replaces, and those change between versions. A call from Python is boxed anyway.
#pragma once

#include <algorithm>
#include <string>
#include <type_traits>
#include <utility>

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include "c10d/registry.hpp"
#include "errors.hpp"
#include "symmetric/gil.hpp"

namespace symmem::pytorch::symmetric {

using Tensor = at::Tensor;

template <class Parameter>
decltype(auto) unbox(const c10::IValue& value) {
  if constexpr (std::is_same_v<Parameter, const Tensor&>) {
    return value.toTensor();
  } else if constexpr (std::is_same_v<Parameter, const std::string&>) {
    return value.toStringRef();
  } else {
    return value.to<std::remove_cvref_t<Parameter>>();
  }
}

template <class Result, class... Parameters>
void call_on_stack(Result (*function)(Parameters...), torch::jit::Stack& stack) {
  constexpr std::size_t kCount = sizeof...(Parameters);
  const auto arguments = torch::jit::last(stack, kCount);
  const auto call = [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return distributed::translate_for_the_program(
        [&] { return function(unbox<Parameters>(arguments[Index])...); });
  };
  if constexpr (std::is_void_v<Result>) {
    call(std::make_index_sequence<kCount>());
    torch::jit::drop(stack, kCount);
  } else {
    Result result = call(std::make_index_sequence<kCount>());
    torch::jit::drop(stack, kCount);
    stack.emplace_back(std::move(result));
  }
}

/// An op that writes one of its arguments returns it. Raising that tensor's version makes a
/// backward pass that needs its old values fail.
inline void count_write(const c10::OperatorHandle& op, const torch::jit::Stack& stack) {
  const auto& results = op.schema().returns();
  if (results.empty() || results.back().alias_info() == nullptr) return;
  const Tensor& written = stack.back().toTensor();
  if (!written.is_inference()) written.unsafeGetTensorImpl()->bump_version();
}

template <auto Function>
void run_boxed(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const ParkAtExit park;
  call_on_stack(Function, *stack);
  count_write(op, *stack);
}

template <auto Function>
torch::CppFunction kernel() {
  return torch::CppFunction::makeFromBoxedFunction<&run_boxed<Function>>();
}

/// The autograd kernel of an op with no derivative. PyTorch's own for that costs an eager call half
/// a microsecond, so it lies under `kSpareKey`, and only calls that autograd must see go there.
template <c10::DispatchKey kSpareKey>
void refuse_gradients(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                      torch::jit::Stack* stack) {
  const auto is_tracked = [](const c10::IValue& argument) {
    if (!argument.isTensor()) return argument.isTensorList();
    const Tensor& tensor = argument.toTensor();
    return tensor.defined() && ((tensor.requires_grad() && c10::GradMode::is_enabled()) ||
                                tensor._fw_grad(/*level=*/0).defined());
  };
  if (std::ranges::any_of(torch::jit::last(*stack, op.schema().arguments().size()), is_tracked)) {
    op.callBoxedForDispatchKey(kSpareKey, *stack);
    return;
  }
  const at::AutoDispatchBelowADInplaceOrView untracked;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

/// Gives ops their kernels for one type of device.
class Kernels {
 public:
  Kernels(torch::Library& library, c10::DeviceType type)
      : library_(library), cuda_(type == c10::kCUDA) {}

  /// The op has no derivative: a backward pass that reaches it fails. PyTorch's default only warns.
  template <auto Function>
  void add(const char* op) const {
    using Key = c10::DispatchKey;
    library_.impl(op, torch::dispatch(cuda_ ? Key::CUDA : Key::CPU, kernel<Function>()));
    cuda_ ? add_autograd<Key::AutogradCUDA, Key::AutogradPrivateUse2>(op)
          : add_autograd<Key::AutogradCPU, Key::AutogradPrivateUse3>(op);
  }

 private:
  template <c10::DispatchKey kKey, c10::DispatchKey kSpareKey>
  void add_autograd(const char* op) const {
    using torch::CppFunction;
    library_.impl(op,
                  torch::dispatch(kSpareKey, torch::autograd::autogradNotImplementedFallback()));
    library_.impl(
        op,
        torch::dispatch(kKey, CppFunction::makeFromBoxedFunction<&refuse_gradients<kSpareKey>>()));
  }

  torch::Library& library_;
  bool cuda_;
};

inline void require_same_device(const Tensor& first, const Tensor& second) {
  require(first.device() == second.device(), "the tensors must be on one device, not on ",
          first.device(), " and ", second.device());
}

inline void require_sizes(const Tensor& tensor, c10::IntArrayRef sizes, const char* name) {
  require(tensor.sizes() == sizes, name, " must have sizes ", sizes, ", not ", tensor.sizes());
}

// Each adds kernels to `torch.ops.symm_mem`.
void add_collective_kernels(const Kernels& kernels);
void add_signal_kernels(const Kernels& kernels);
void add_uneven_kernels(const Kernels& kernels);

}  // namespace symmem::pytorch::symmetric
