// The ops behind `symmem.torch.Communicator`. A traced graph names its communicator by a number.

#include <array>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include <ATen/ceil_div.h>
#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include <symmem/capture.hpp>

#include "convert.hpp"
#include "symmetric/kernel.hpp"
#include "symmetric/ordered_group.hpp"

namespace symmem::pytorch::symmetric {
namespace {

/// The objects that ops name by number.
template <class T>
class Numbered {
 public:
  static Numbered& all() {
    static auto& instance = *new Numbered;  // Open ones are left to the end of the process.
    return instance;
  }

  std::int64_t add(std::shared_ptr<T> object) {
    const std::scoped_lock lock(mutex_);
    objects_.emplace(++last_, std::move(object));
    return last_;
  }

  std::shared_ptr<T> at(std::int64_t number) {
    const std::scoped_lock lock(mutex_);
    const auto found = objects_.find(number);
    require(found != objects_.end(), "this communicator is closed or disabled");
    return found->second;
  }

  std::shared_ptr<T> remove(std::int64_t number) {
    const std::scoped_lock lock(mutex_);
    auto entry = objects_.extract(number);
    return entry ? std::move(entry.mapped()) : nullptr;
  }

 private:
  std::mutex mutex_;
  std::map<std::int64_t, std::shared_ptr<T>> objects_;
  std::int64_t last_ = 0;
};

using Communicators = Numbered<OrderedGroup>;
using CaptureScopes = Numbered<CaptureScope>;

std::int64_t open_communicator(const c10::intrusive_ptr<c10d::ProcessGroup>& group,
                               c10::Device device, std::optional<double> seconds) {
  const GroupOptions options{.timeout = std::optional<Timeout>(seconds),
                             .name = "communicator",
                             .calls = Calls::collectives};
  return Communicators::all().add(std::make_shared<OrderedGroup>(*group, device, options));
}

void check_communicator(std::int64_t communicator) {
  Communicators::all().at(communicator)->require_healthy();
}

std::string last_kernel(std::int64_t communicator) {
  return std::string(Communicators::all().at(communicator)->group().last_kernel());
}

/// Waits for the whole device, since symmem cannot see graph replays. It does not ask for a fault,
/// which would release the work behind a failed call with the program none the wiser.
void close_communicator(std::int64_t communicator) {
  auto ordered = Communicators::all().remove(communicator);
  if (!ordered) return;
  const Device device = ordered->group().device();
  device.synchronize();
  ordered.reset();
  device.synchronize();  // Closes the peers' memory that its graphs had mapped by legacy IPC.
}

std::int64_t enter_capture(std::int64_t communicator) {
  const auto ordered = Communicators::all().at(communicator);
  return CaptureScopes::all().add(std::make_shared<CaptureScope>(ordered->group()));
}

void add_capture_heap(std::int64_t scope, std::int64_t address, std::int64_t size) {
  CaptureScopes::all().at(scope)->add_heap(reinterpret_cast<const void*>(address),
                                           static_cast<std::size_t>(size));
}

std::tuple<std::int64_t, std::int64_t, std::string> end_capture(std::int64_t scope) {
  auto [shared, staged, reason] = CaptureScopes::all().at(scope)->end();
  return {shared, staged, std::move(reason)};
}

void drop_capture(std::int64_t scope) { CaptureScopes::all().remove(scope); }

/// The tensor's values in row-major order.
c10::MaybeOwned<Tensor> packed(const Tensor& tensor, const OrderedGroup& ordered) {
  require(tensor.device() == ordered.device(), "a tensor is on ", tensor.device(),
          ", and the communicator on ", ordered.device());
  require(tensor.layout() == c10::kStrided, "a tensor must be dense, not ", tensor.layout());
  return tensor.expect_contiguous();
}

Tensor communicator_all_reduce(const Tensor& input, std::int64_t communicator) {
  const auto ordered = Communicators::all().at(communicator);
  Tensor output;
  ordered->collective([&](Group& group, StreamView stream) {
    const auto summand = packed(input, *ordered);
    output = at::empty(input.sizes(), input.options());
    group.all_reduce(to_span(*summand), to_span(output), {.stream = stream});
  });
  return output;
}

/// The inputs of a fused norm, packed. They last until the call is queued.
struct NormInputs {
  NormInputs(const Tensor& summand, const Tensor& old_residual, const Tensor& gain,
             const std::optional<Tensor>& divisor, const OrderedGroup& ordered)
      : input(packed(summand, ordered)),
        residual(packed(old_residual, ordered)),
        weight(packed(gain, ordered)) {
    require(input->dim() >= 1, "input must have a dimension");
    require_sizes(*residual, input->sizes(), "residual");
    require_sizes(*weight, input->size(-1), "weight");
    require(!divisor || divisor->numel() == 1, "scale must have one element");
    if (divisor) scale = packed(*divisor, ordered);
  }

  [[nodiscard]] RmsNormOperands with(AnySpan residual_out, AnySpan output,
                                     AnySpan scales_out = {}) const {
    return {.input = to_span(*input),
            .residual = to_span(*residual),
            .weight = to_span(*weight),
            .residual_out = residual_out,
            .output = output,
            .scale = scale ? to_span(**scale) : AnySpan(),
            .scales_out = scales_out};
  }

  c10::MaybeOwned<Tensor> input, residual, weight;
  std::optional<c10::MaybeOwned<Tensor>> scale;
};

std::pair<Tensor, Tensor> communicator_rms_norm(const Tensor& input, const Tensor& residual,
                                                const Tensor& weight, double epsilon,
                                                const std::optional<Tensor>& scale,
                                                std::int64_t communicator) {
  const auto ordered = Communicators::all().at(communicator);
  Tensor residual_out;
  Tensor output;
  ordered->collective([&](Group& group, StreamView stream) {
    const NormInputs inputs(input, residual, weight, scale, *ordered);
    const auto result_type = scale ? c10::kFloat8_e4m3fn : input.scalar_type();
    residual_out = at::empty(input.sizes(), input.options());
    output = at::empty(input.sizes(), input.options().dtype(result_type));
    group.all_reduce_rms_norm(inputs.with(to_span(residual_out), to_span(output)),
                              {.epsilon = static_cast<float>(epsilon), .stream = stream});
  });
  return {std::move(residual_out), std::move(output)};
}

std::array<std::int64_t, 2> scale_sizes(c10::IntArrayRef input, Quantization kind,
                                        ScaleLayout layout, std::int64_t column_alignment) {
  const std::int64_t tokens = c10::multiply_integers(input.begin(), input.end() - 1);
  const std::int64_t group = kind == Quantization::nvfp4 ? 16 : 128;
  const std::int64_t columns =
      kind == Quantization::fp8_per_token ? 1 : at::ceil_div(input.back(), group);
  if (layout == ScaleLayout::row_major) return {tokens, columns};
  if (layout == ScaleLayout::column_major) return {columns, at::round_up(tokens, column_alignment)};
  return {at::round_up<std::int64_t>(tokens, 128), at::round_up<std::int64_t>(columns, 4)};
}

/// Returns the new residual, the values and the scales, all contiguous. So column-major scales come
/// transposed, with their padding. `_fake_all_reduce_rms_norm_quantized` has the same shapes.
std::tuple<Tensor, Tensor, Tensor> communicator_quantized_norm(
    const Tensor& input, const Tensor& residual, const Tensor& weight, double epsilon,
    const std::optional<Tensor>& scale, const std::string& quantization,
    const std::string& scale_layout, std::int64_t column_alignment, std::int64_t communicator) {
  const auto ordered = Communicators::all().at(communicator);
  Tensor residual_out;
  Tensor output;
  Tensor scales;
  ordered->collective([&](Group& group, StreamView stream) {
    const NormInputs inputs(input, residual, weight, scale, *ordered);
    const Quantization kind = parse_quantization(quantization);
    const ScaleLayout layout = parse_scale_layout(scale_layout);
    // Python tells the shapes by these names.
    require(to_string(kind) == quantization && to_string(layout) == scale_layout, "write \"", kind,
            "\" and \"", layout, "\" exactly so");
    require(kind != Quantization::none, "without a quantization, call all_reduce_rms_norm");
    require(column_alignment >= 1, "column_alignment must be positive, not ", column_alignment);

    const bool fp4 = kind == Quantization::nvfp4;
    std::vector<std::int64_t> sizes = input.sizes().vec();
    if (fp4) sizes.back() /= 2;
    residual_out = at::empty(input.sizes(), input.options());
    output =
        at::empty(sizes, input.options().dtype(fp4 ? c10::kFloat4_e2m1fn_x2 : c10::kFloat8_e4m3fn));
    scales = at::empty(scale_sizes(input.sizes(), kind, layout, column_alignment),
                       input.options().dtype(fp4 ? c10::kFloat8_e4m3fn : c10::kFloat));
    group.all_reduce_rms_norm(
        inputs.with(to_span(residual_out), fp4 ? to_bytes(output) : to_span(output),
                    to_span(scales)),
        {.epsilon = static_cast<float>(epsilon),
         .stream = stream,
         .quantization = kind,
         .scale_layout = layout});
  });
  return {std::move(residual_out), std::move(output), std::move(scales)};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(symmem, library) {
  library.def(
      "_open_communicator(__torch__.torch.classes.c10d.ProcessGroup group, Device device, "
      "float? timeout) -> int",
      kernel<open_communicator>());
  library.def("_check_communicator(int communicator) -> ()", kernel<check_communicator>());
  library.def("_last_kernel(int communicator) -> str", kernel<last_kernel>());
  library.def("_close_communicator(int communicator) -> ()", kernel<close_communicator>());
  library.def("_enter_capture(int communicator) -> int", kernel<enter_capture>());
  library.def("_add_capture_heap(int scope, int address, int size) -> ()",
              kernel<add_capture_heap>());
  library.def("_end_capture(int scope) -> ((int, int, str))", kernel<end_capture>());
  library.def("_drop_capture(int scope) -> ()", kernel<drop_capture>());

  library.def("all_reduce(Tensor input, int communicator) -> Tensor", {at::Tag::pt2_compliant_tag});
  library.def(
      "all_reduce_rms_norm(Tensor input, Tensor residual, Tensor weight, float epsilon, "
      "Tensor? scale, int communicator) -> (Tensor, Tensor)",
      {at::Tag::pt2_compliant_tag});
  library.def(
      "all_reduce_rms_norm_quantized(Tensor input, Tensor residual, Tensor weight, float epsilon, "
      "Tensor? scale, str quantization, str scale_layout, int column_alignment, int communicator) "
      "-> (Tensor, Tensor, Tensor)",
      {at::Tag::pt2_compliant_tag});
  for (const c10::DeviceType type : {c10::kCPU, c10::kCUDA}) {
    const Kernels kernels(library, type);
    kernels.add<communicator_all_reduce>("all_reduce");
    kernels.add<communicator_rms_norm>("all_reduce_rms_norm");
    kernels.add<communicator_quantized_norm>("all_reduce_rms_norm_quantized");
  }
}

}  // namespace symmem::pytorch::symmetric
