// Only functions of PyTorch's that keep the GIL are called on the way to a launch. The others, such
// as `Tensor.is_neg`, cost a turn of the GIL, and abort the process in a daemon thread at exit.
#include "pytorch.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "arguments.hpp"

namespace symmem::python::pytorch {
namespace {

/// Looked up once, and kept until the process ends.
struct Functions {
  explicit Functions(nb::handle torch) {
    const auto keep = [](const nb::object& object) { return object.inc_ref(); };
    const nb::object core = torch.attr("_C");
    lazy_bits = keep(core.attr("_get_tensor_metadata"));
    increment_version = keep(core.attr("_increment_version"));
    is_grad_enabled = keep(core.attr("is_grad_enabled"));
    raw_stream = keep(nb::getattr(core, "_cuda_getCurrentRawStream", nb::none()));
    cuda = keep(torch.attr("cuda"));
    forward_ad = keep(torch.attr("autograd").attr("forward_ad"));
  }

  nb::handle lazy_bits;
  nb::handle increment_version;
  nb::handle is_grad_enabled;
  nb::handle raw_stream;
  nb::handle cuda;
  nb::handle forward_ad;
  nb::handle requires_grad = PyUnicode_InternFromString("requires_grad");
  nb::handle dual_level = PyUnicode_InternFromString("_current_level");
  nb::handle initialized = PyUnicode_InternFromString("_initialized");
};

/// Null until the program has imported PyTorch, which another thread may be in the middle of.
const Functions* functions() {
  static std::optional<Functions> known;
  if (!known) {
    const nb::handle torch = imported_module("torch");
    if (!torch || !nb::hasattr(torch, "cuda") || !nb::hasattr(torch, "autograd")) return nullptr;
    known = Functions(torch);
  }
  return &*known;
}

/// What can come between a call of an op and its kernel. Looked up once, and kept.
struct Interceptors {
  nb::handle torch = imported_module("torch");
  nb::handle core = nb::getattr(torch, "_C").release();
  nb::handle tensor = nb::getattr(torch, "Tensor").release();
  nb::handle parameter = nb::getattr(torch.attr("nn"), "Parameter").release();
  nb::handle profiler = nb::getattr(torch.attr("autograd"), "profiler").release();
  nb::handle profiling = PyUnicode_InternFromString("_is_profiler_enabled");
  nb::handle is_meta = PyUnicode_InternFromString("is_meta");
  std::array<nb::handle, 4> queries{
      nb::getattr(core, "_is_torch_function_mode_enabled").release(),
      nb::getattr(core, "_len_torch_dispatch_stack").release(),
      nb::getattr(core, "_are_functorch_transforms_active").release(),
      // TorchScript is on its way out, and `bool()` is false.
      nb::getattr(core, "_is_tracing", nb::bool_(false).type()).release()};
};

bool is_recorded(const Functions& torch, nb::handle tensor) {
  return nb::getattr(tensor, torch.requires_grad).is(Py_True) &&
         torch.is_grad_enabled().is(Py_True);
}

bool has_tangent(const Functions& torch, nb::handle tensor) {
  return nb::cast<int>(torch.forward_ad.attr(torch.dual_level)) >= 0 &&
         !call_python(torch.forward_ad.attr("unpack_dual"), tensor).attr("tangent").is_none();
}

}  // namespace

void require_plain_values(nb::handle tensor, std::string_view name) {
  if (nb::len(functions()->lazy_bits(tensor)) == 0) return;
  reject(std::string(name) +
         " has PyTorch's negative or conjugate bit set, so its memory does not hold its values; "
         "pass tensor.resolve_neg().resolve_conj()");
}

void require_no_gradient(nb::handle tensor, std::string_view name) {
  const Functions& torch = *functions();
  if (is_recorded(torch, tensor) || has_tangent(torch, tensor)) {
    reject(std::string(name) +
           " needs a gradient, which autograd cannot take through symmem; pass tensor.detach(), or "
           "call from a torch.autograd.Function");
  }
}

bool needs_dispatcher(const nb::args& arguments) {
  static const Interceptors kKnown;
  const Functions& torch = *functions();
  const auto holds = [](nb::handle query) { return static_cast<bool>(nb::bool_(query())); };
  if (std::ranges::any_of(kKnown.queries, holds)) return true;
  if (nb::getattr(kKnown.profiler, kKnown.profiling).is(Py_True)) return true;

  for (const nb::handle argument : arguments) {
    if (argument.is_none() || PyFloat_CheckExact(argument.ptr()) ||
        PyLong_CheckExact(argument.ptr()) || PyUnicode_CheckExact(argument.ptr()))
      continue;
    if (!argument.type().is(kKnown.tensor) && !argument.type().is(kKnown.parameter)) return true;
    if (nb::getattr(argument, kKnown.is_meta).is(Py_True) || is_recorded(torch, argument) ||
        has_tangent(torch, argument) || nb::len(torch.lazy_bits(argument)) != 0) {
      return true;
    }
  }
  return false;
}

void count_write(nb::handle tensor) { functions()->increment_version(nb::make_tuple(tensor)); }

StreamView current_stream(int ordinal) {
  const Functions* torch = functions();
  if (torch == nullptr || !nb::getattr(torch->cuda, torch->initialized).is(Py_True)) return {};
  return to_stream(torch->raw_stream(ordinal));
}

}  // namespace symmem::python::pytorch
