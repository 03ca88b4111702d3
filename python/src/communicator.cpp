// The calls of `symmem.torch.Communicator`, from tensors to new tensors.
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include <symmem/sequencer.hpp>

#include "invocation.hpp"
#include "pytorch.hpp"
#include "tensors.hpp"

namespace symmem::python {
namespace {

using pytorch::Packed;
using pytorch::Sizes;

/// The inputs of a fused norm.
struct NormInputs {
  NormInputs(nb::handle summand, nb::handle old_residual, nb::handle gain, nb::handle divisor,
             nb::handle device)
      : input(summand, "input", device),
        residual(old_residual, "residual", device),
        weight(gain, "weight", device),
        sizes(input.sizes()) {
    if (sizes.empty()) reject("input must have a dimension");
    require_sizes(residual, sizes, "residual");
    require_sizes(weight, {sizes.back()}, "weight");
    if (divisor.is_none()) return;
    scale.emplace(divisor, "scale", device);
    if (scale->span().count != 1) reject("scale must have one element");
  }

  static void require_sizes(const Packed& tensor, const Sizes& wanted, const std::string& name) {
    if (const Sizes found = tensor.sizes(); found != wanted) {
      reject(name + " must have sizes " + pytorch::to_string(wanted) + ", not " +
             pytorch::to_string(found));
    }
  }

  [[nodiscard]] RmsNormOperands with(AnySpan residual_out, AnySpan output,
                                     AnySpan scales_out = {}) const {
    return {.input = input.span(),
            .residual = residual.span(),
            .weight = weight.span(),
            .residual_out = residual_out,
            .output = output,
            .scale = scale ? scale->span() : AnySpan(),
            .scales_out = scales_out};
  }

  Packed input, residual, weight;
  Sizes sizes;
  std::optional<Packed> scale;
};

Sizes scale_sizes(const Sizes& input, const RmsNormOptions& options, int column_alignment) {
  const auto round_up = [](std::int64_t value, std::int64_t unit) {
    return (value + unit - 1) / unit * unit;
  };
  const std::int64_t tokens =
      std::accumulate(input.begin(), input.end() - 1, std::int64_t{1}, std::multiplies());
  const std::int64_t block = options.quantization == Quantization::nvfp4 ? 16 : 128;
  const std::int64_t columns = options.quantization == Quantization::fp8_per_token
                                   ? 1
                                   : round_up(input.back(), block) / block;
  if (options.scale_layout == ScaleLayout::row_major) return {tokens, columns};
  if (options.scale_layout == ScaleLayout::column_major) {
    return {columns, round_up(tokens, column_alignment)};
  }
  return {round_up(tokens, 128), round_up(columns, 4)};
}

/// Python tells the shapes by these names, so it may not spell them otherwise.
template <class Enum>
Enum parse_exactly(Enum (*parse)(std::string_view), nb::handle value, std::string_view name) {
  const std::string_view text = to_text(value, name);
  const Enum parsed = parse(text);
  if (to_string(parsed) != text) {
    reject("write \"" + std::string(to_string(parsed)) + "\" exactly so");
  }
  return parsed;
}

/// Returns `body()`, and raises its errors as PyTorch's exceptions.
template <class Body>
auto for_pytorch(const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    const nb::object raised = call_python(
        nb::module_::import_("symmem.torch._errors").attr("for_pytorch"), to_python(error));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
    throw nb::python_error();
  }
}

class Communicator {
 public:
  /// One that is closed.
  Communicator() = default;

  Communicator(const Membership& group, nb::object device)
      : open_(std::make_shared<Open>(group, std::move(device))) {
    open_->self = open_;
  }

  [[nodiscard]] nb::object all_reduce(nb::handle tensor) const {
    return collective("all_reduce", [&](Open& open, Invocation& call) {
      const Packed input(tensor, "input", open.device);
      const Packed output = input.empty_like();
      open.queue(call, &Group::all_reduce, ReduceOptions{}, input.span(), output.span());
      return output.object();
    });
  }

  [[nodiscard]] nb::tuple rms_norm(nb::handle tensor, nb::handle residual, nb::handle weight,
                                   nb::handle epsilon, nb::handle scale) const {
    return collective("all_reduce_rms_norm", [&](Open& open, Invocation& call) {
      const NormInputs inputs(tensor, residual, weight, scale, open.device);
      const Packed residual_out = inputs.input.empty_like();
      const Packed output = inputs.scale ? inputs.input.empty(inputs.sizes, "float8_e4m3fn")
                                         : inputs.input.empty_like();
      open.queue(call, &Group::all_reduce_rms_norm, norm_options(epsilon),
                 inputs.with(residual_out.span(), output.span()));
      return nb::make_tuple(residual_out.object(), output.object());
    });
  }

  /// Returns the new residual, the values and the scales, all contiguous. So column-major scales
  /// come transposed, with their padding. The op's fake has the same shapes.
  [[nodiscard]] nb::tuple quantized_norm(nb::handle tensor, nb::handle residual, nb::handle weight,
                                         nb::handle epsilon, nb::handle scale,
                                         nb::handle quantization, nb::handle scale_layout,
                                         nb::handle column_alignment) const {
    return collective("all_reduce_rms_norm_quantized", [&](Open& open, Invocation& call) {
      const NormInputs inputs(tensor, residual, weight, scale, open.device);
      RmsNormOptions options = norm_options(epsilon);
      options.quantization = parse_exactly(parse_quantization, quantization, "quantization");
      options.scale_layout = parse_exactly(parse_scale_layout, scale_layout, "scale_layout");
      if (options.quantization == Quantization::none) {
        reject("without a quantization, call all_reduce_rms_norm");
      }
      const int alignment = to_integer<int>(column_alignment, "column_alignment");
      if (alignment < 1) reject_value("column_alignment", "positive", column_alignment);

      const bool fp4 = options.quantization == Quantization::nvfp4;
      Sizes sizes = inputs.sizes;
      if (fp4) sizes.back() /= 2;
      const Packed residual_out = inputs.input.empty_like();
      const Packed values = inputs.input.empty(sizes, fp4 ? "float4_e2m1fn_x2" : "float8_e4m3fn");
      const Packed scales = inputs.input.empty(scale_sizes(inputs.sizes, options, alignment),
                                               fp4 ? "float8_e4m3fn" : "float32");
      open.queue(call, &Group::all_reduce_rms_norm, options,
                 inputs.with(residual_out.span(), fp4 ? values.as(DataType::uint8) : values.span(),
                             scales.span()));
      return nb::make_tuple(residual_out.object(), values.object(), scales.object());
    });
  }

  void check() const {
    for_pytorch([&] { share()->sequencer.require_healthy(); });
  }

  void close() {
    if (const auto open = std::exchange(open_, nullptr)) open->self.reset();
  }

 private:
  struct Open {
    Open(Membership membership, nb::object torch_device)
        : group(std::move(membership)),
          sequencer(Sequencer(*group.share())),
          device(std::move(torch_device)) {}

    /// Calls a collective of `Group` on PyTorch's current stream, behind the last one.
    template <class Member, class Options, class... Operands>
    void queue(Invocation& call, Member member, Options options, const Operands&... operands) {
      const Device own = call.group().device();
      if (own.kind() == DeviceKind::cpu) {
        call.run(member, operands..., options);
        return;
      }

      options.stream = pytorch::current_stream(own.ordinal());
      const std::shared_ptr<Group> shared = group.share();
      const auto launch = [&] { std::invoke(member, *shared, operands..., options); };
      call.hand_over();  // It only queues, so there is nothing for Ctrl-C to end.
      const Unlocked unlocked;
      sequencer.in_order(options.stream, Sequencer::Launcher::group, std::cref(launch));
    }

    Membership group;
    Owned<Sequencer> sequencer;
    nb::object device;
    std::shared_ptr<Open> self;  // Until `close`, since a captured graph may still use the group.
  };

  static RmsNormOptions norm_options(nb::handle epsilon) {
    return {.epsilon = static_cast<float>(to_real(epsilon, "epsilon"))};
  }

  /// Another thread may close the communicator meanwhile.
  [[nodiscard]] std::shared_ptr<Open> share() const {
    if (!open_) reject("this communicator is closed or disabled");
    return open_;
  }

  template <class Body>
  [[nodiscard]] std::invoke_result_t<Body, Open&, Invocation&> collective(std::string_view name,
                                                                          const Body& body) const {
    return for_pytorch([&] {
      const std::shared_ptr<Open> open = share();
      return Invocation::collective(open->group, name,
                                    [&](Invocation& call) { return body(*open, call); });
    });
  }

  std::shared_ptr<Open> open_;
};

}  // namespace

void bind_communicator(nb::module_& module) {
  const auto any = nb::arg().none();  // So that a wrong None is refused with the peers told.
  nb::class_<Communicator>(module, "_Communicator")
      .def(nb::init<>())
      .def(nb::init<const Membership&, nb::object>(), "group"_a, "device"_a)
      .def("all_reduce", &Communicator::all_reduce, any)
      .def("all_reduce_rms_norm", &Communicator::rms_norm, any, any, any, any, any)
      .def("all_reduce_rms_norm_quantized", &Communicator::quantized_norm, any, any, any, any, any,
           any, any, any)
      .def("check", &Communicator::check)
      .def("close", &Communicator::close);
  module.def("_needs_dispatcher", pytorch::needs_dispatcher);
  module.def("_announce_fault", [] {
    const Unlocked unlocked;
    announce_fault();
  });
}

}  // namespace symmem::python
