// The fused all-reduce, residual add and RMSNorm.
#include <bit>
#include <cmath>
#include <cstdint>

#include <symmem/group.hpp>
#include <symmem/limits.hpp>

#include "base/common_floats.hpp"
#include "base/fail.hpp"
#include "collectives/rms_norm/form.hpp"
#include "runtime/calls/builder.hpp"

namespace symmem {
namespace {

using runtime::CallBuilder;
using runtime::Region;

struct Regions {
  explicit Regions(const RmsNormOperands& operands)
      : input(Region::checked(operands.input, "input")),
        residual(Region::checked(operands.residual, "residual")),
        weight(Region::checked(operands.weight, "weight")),
        scale(Region::checked(operands.scale, "scale")),
        residual_out(Region::checked(operands.residual_out, "residual_out")),
        output(Region::checked(operands.output, "output")),
        scales_out(Region::checked(operands.scales_out, "scales_out")) {}

  Region input, residual, weight, scale, residual_out, output, scales_out;
};

void check_options(const RmsNormOptions& options) {
  require(std::isfinite(options.epsilon) && options.epsilon >= 0,
          "epsilon must be finite and not negative");
  const Quantization kind = options.quantization;
  const ScaleLayout layout = options.scale_layout;
  require(kind <= Quantization::nvfp4, "unknown quantization ", static_cast<int>(kind));
  require(layout <= ScaleLayout::swizzled, "unknown scale layout ", static_cast<int>(layout));
  if (layout == ScaleLayout::row_major) return;
  require(kind != Quantization::none, "the scale layout ", layout, " needs a quantization");
  const auto other =
      kind == Quantization::nvfp4 ? ScaleLayout::swizzled : ScaleLayout::column_major;
  require(layout == other, "the scales of ", kind, " are row_major or ", other, ", not ", layout);
}

void check_types(const Regions& regions, Quantization kind) {
  const DataType type = regions.input.type;
  require(is_common_float(type), "input must be float32, float16 or bfloat16, not ", type);
  require_same_type(regions.input, regions.weight);

  const DataType result = regions.output.type;
  const bool fp8 = result == DataType::float8_e4m3 || result == DataType::float8_e5m2;
  const bool fp4 = kind == Quantization::nvfp4;
  if (kind == Quantization::none) {
    require(fp8 || result == type, "output must be ", type, " or fp8, not ", result);
  } else {
    const DataType values = fp4 ? DataType::uint8 : DataType::float8_e4m3;
    const DataType scales = fp4 ? DataType::float8_e4m3 : DataType::float32;
    const Region& found = regions.scales_out;
    require(result == values, "the output of ", kind, " must be ", values, ", not ", result);
    require(found.count == 0 || found.type == scales, "the scales_out of ", kind, " must be ",
            scales, ", not ", found.type);
  }

  if (regions.scale.count == 0) return;
  require(fp8 || fp4, "scale applies only to fp8 and nvfp4 output, but output is ", result);
  require(fp4 || kind == Quantization::none, kind, " finds its own scales, and takes no scale");
  require(regions.scale.type == DataType::float32 && regions.scale.count == 1,
          "scale must be 1 x float32, not ", regions.scale.count, " x ", regions.scale.type);
}

void check_shapes(const Regions& regions, Quantization kind) {
  const std::size_t hidden = regions.weight.count;
  require(hidden != 0, "weight is empty");
  require(regions.weight.bytes <= kMaxNormRowBytes, "a row of ", regions.weight.bytes,
          " bytes is past the limit of ", kMaxNormRowBytes);
  require(regions.input.count % hidden == 0, "the ", regions.input.count,
          " elements of input do not make rows of weight's ", hidden);
  require_alike(regions.input, regions.residual);
  require_alike(regions.input, regions.residual_out);
  const bool fp4 = kind == Quantization::nvfp4;
  require(!fp4 || hidden % quantization::kFp4Group == 0, "nvfp4 needs rows of a multiple of ",
          quantization::kFp4Group, " elements, but weight has ", hidden);
  require_count(regions.output, fp4 ? regions.input.count / 2 : regions.input.count);
}

/// Checks that `scales_out` holds the matrix that the options ask for.
quantization::Scales checked_scales(const Regions& regions, const RmsNormOptions& options) {
  const Region& found = regions.scales_out;
  const Quantization kind = options.quantization;
  const ScaleLayout layout = options.scale_layout;
  if (kind == Quantization::none) {
    require(found.count == 0, "scales_out needs a quantization");
    return {};
  }

  const auto hidden = static_cast<unsigned>(regions.weight.count);
  const std::size_t columns = divide_up(hidden, quantization::group_length(kind, hidden));
  std::size_t rows = regions.input.count / hidden;
  if (layout == ScaleLayout::column_major) rows = larger(rows, found.count / columns);

  const bool swizzled = layout == ScaleLayout::swizzled;
  const std::size_t height = round_up(rows, swizzled ? quantization::kTileRows : 1);
  const std::size_t width = round_up(columns, swizzled ? quantization::kTileColumns : 1);
  require(found.count == height * width, "scales_out has ", found.count, " elements, but the ",
          layout, " scales of ", kind, " are ", height, " x ", width);
  require(!swizzled || found.begin() % quantization::kTileColumns == 0,
          "swizzled scales_out must be aligned to ", quantization::kTileColumns, " bytes");
  return {found.data, 0, rows, static_cast<unsigned>(columns), kind, layout};
}

/// Returns whether a result takes the input's place.
bool check_overlaps(const Regions& regions) {
  require_disjoint(regions.output, regions.residual_out);
  bool overwrites = false;
  for (const Region* result : {&regions.residual_out, &regions.output}) {
    require_disjoint(*result, regions.weight);
    require_disjoint(*result, regions.scale);
    in_place(*result, regions.residual);
    overwrites |= in_place(*result, regions.input);
  }
  if (regions.scales_out.count != 0) {
    for (const Region* other : {&regions.input, &regions.residual, &regions.weight, &regions.scale,
                                &regions.residual_out, &regions.output}) {
      require_disjoint(regions.scales_out, *other);
    }
  }
  return overwrites;
}

void submit(CallBuilder& builder, const Region& input, const Region& output, bool overwrites,
            const rms_norm::Norm& norm, const RmsNormOptions& options) {
  backend::Collective& call = builder.call;
  builder.elements(input.count, input.type);
  const plan::NormDetail detail{.row_length = static_cast<std::uint32_t>(norm.hidden),
                                .quantization = norm.scales.kind,
                                .output_type = output.type,
                                .scaled = norm.scale != nullptr};
  call.signature.detail = detail.pack();
  call.signature.tag = std::bit_cast<std::uint32_t>(std::abs(norm.epsilon));  // -0 is 0.
  const Algorithm algorithm = algorithm_of(builder.choose(
      rms_norm::kKernels, options, {norm.hidden * size_of(input.type), norm.tokens}));

  if (algorithm == Algorithm::multicast && !builder.stages_multicast()) {
    fail(ErrorCode::unsupported, "the norm's multicast kernel works in the group's staging, which ",
         builder.group.settings().same_bits ? "needs SYMMEM_SAME_BITS=off"
                                            : "has no multicast mapping");
  }
  if (algorithm == Algorithm::one_shot && overwrites) {
    call.input = runtime::as_ordinary(builder.locate(input));
  } else {
    builder.offer_input(input);
  }
  call.output = runtime::as_ordinary(builder.locate(output));  // No peer touches it.
  builder.submit<rms_norm::Form>().run(call, norm);
}

}  // namespace

Algorithm Group::all_reduce_rms_norm(const RmsNormOperands& operands,
                                     const RmsNormOptions& options) {
  return CallBuilder::perform(*this, rms_norm::Form::kKey, options, [&](CallBuilder& builder) {
    const Regions regions(operands);
    check_options(options);
    check_types(regions, options.quantization);
    check_shapes(regions, options.quantization);
    quantization::Scales scales = checked_scales(regions, options);
    const bool overwrites = check_overlaps(regions);

    scales.data = builder.address(regions.scales_out);
    const std::byte* scale = regions.scale.count != 0 ? builder.address(regions.scale) : nullptr;
    const rms_norm::Norm norm{.residual = builder.address(regions.residual),
                              .weight = builder.address(regions.weight),
                              .residual_out = builder.address(regions.residual_out),
                              .scale = reinterpret_cast<const float*>(scale),
                              .tokens = regions.input.count / regions.weight.count,
                              .hidden = regions.weight.count,
                              .epsilon = options.epsilon,
                              .output_type = regions.output.type,
                              .scales = scales};
    submit(builder, regions.input, regions.output, overwrites, norm, options);
  });
}

void rms_norm::run_part(Group& group, AnyConstSpan input, AnySpan output, const Norm& norm,
                        const RmsNormOptions& options) {
  CallBuilder::perform(group, Form::kKey, options, [&](CallBuilder& builder) {
    submit(builder, Region::checked(input, "input"), Region::checked(output, "output"), false, norm,
           options);
  });
}

}  // namespace symmem
