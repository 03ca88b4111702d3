#include "base/names.hpp"

#include <symmem/data_type.hpp>
#include <symmem/error.hpp>
#include <symmem/options.hpp>
#include <symmem/router.hpp>

namespace symmem {
namespace {

#define SYMMEM_ROW(name, Storage) {#name, DataType::name},
constexpr Name<DataType> kDataTypes[] = {
    SYMMEM_FOR_EACH_DATA_TYPE(SYMMEM_ROW)  // Then their other names.
    {"fp64", DataType::float64},
    {"f64", DataType::float64},
    {"double", DataType::float64},
    {"fp32", DataType::float32},
    {"f32", DataType::float32},
    {"float", DataType::float32},
    {"fp16", DataType::float16},
    {"f16", DataType::float16},
    {"half", DataType::float16},
    {"bf16", DataType::bfloat16},
    {"float8_e4m3fn", DataType::float8_e4m3},
    {"fp8_e4m3", DataType::float8_e4m3},
    {"fp8e4m3", DataType::float8_e4m3},
    {"f8e4m3", DataType::float8_e4m3},
    {"e4m3", DataType::float8_e4m3},
    {"fp8_e5m2", DataType::float8_e5m2},
    {"fp8e5m2", DataType::float8_e5m2},
    {"f8e5m2", DataType::float8_e5m2},
    {"e5m2", DataType::float8_e5m2},
    {"i8", DataType::int8},
    {"u8", DataType::uint8},
    {"byte", DataType::uint8},
    {"i32", DataType::int32},
    {"int", DataType::int32},
    {"u32", DataType::uint32},
    {"i64", DataType::int64},
    {"long", DataType::int64},
    {"u64", DataType::uint64},
};
#undef SYMMEM_ROW

constexpr Name<ReduceOp> kReductions[] = {
    {"sum", ReduceOp::sum},      {"avg", ReduceOp::avg},         {"mean", ReduceOp::avg},
    {"prod", ReduceOp::prod},    {"product", ReduceOp::prod},    {"min", ReduceOp::min},
    {"max", ReduceOp::max},      {"bit_and", ReduceOp::bit_and}, {"and", ReduceOp::bit_and},
    {"band", ReduceOp::bit_and}, {"bit_or", ReduceOp::bit_or},   {"or", ReduceOp::bit_or},
    {"bor", ReduceOp::bit_or},   {"bit_xor", ReduceOp::bit_xor}, {"xor", ReduceOp::bit_xor},
    {"bxor", ReduceOp::bit_xor},
};

constexpr Name<Algorithm> kAlgorithms[] = {
    {"automatic", Algorithm::automatic}, {"auto", Algorithm::automatic},
    {"one_shot", Algorithm::one_shot},   {"oneshot", Algorithm::one_shot},
    {"two_shot", Algorithm::two_shot},   {"twoshot", Algorithm::two_shot},
    {"multicast", Algorithm::multicast}, {"copy_engine", Algorithm::copy_engine},
};

constexpr Name<Drain> kDrains[] = {
    {"when_told", Drain::when_told},
    {"on_abort", Drain::on_abort},
    {"at_once", Drain::at_once},
};

constexpr Name<Calls> kCalls[] = {
    {"all", Calls::all},
    {"collectives", Calls::collectives},
    {"messages", Calls::messages},
};

constexpr Name<Quantization> kQuantizations[] = {
    {"none", Quantization::none},
    {"fp8_per_token", Quantization::fp8_per_token},
    {"fp8_per_128", Quantization::fp8_per_128},
    {"fp8_per_128_pow2", Quantization::fp8_per_128_pow2},
    {"nvfp4", Quantization::nvfp4},
};

constexpr Name<ScaleLayout> kScaleLayouts[] = {
    {"row_major", ScaleLayout::row_major},
    {"column_major", ScaleLayout::column_major},
    {"swizzled", ScaleLayout::swizzled},
};

constexpr Name<ExpertLayout> kExpertLayouts[] = {
    {"by_expert", ExpertLayout::by_expert},
    {"flat", ExpertLayout::flat},
};

constexpr Name<ErrorCode> kErrorCodes[] = {
    {"invalid_argument", ErrorCode::invalid_argument},
    {"unsupported", ErrorCode::unsupported},
    {"out_of_memory", ErrorCode::out_of_memory},
    {"mismatch", ErrorCode::mismatch},
    {"timeout", ErrorCode::timeout},
    {"peer_lost", ErrorCode::peer_lost},
    {"aborted", ErrorCode::aborted},
    {"system", ErrorCode::system},
};

}  // namespace

std::string_view to_string(DataType type) noexcept { return name_of(type, kDataTypes); }
std::string_view to_string(ReduceOp op) noexcept { return name_of(op, kReductions); }
std::string_view to_string(Algorithm algorithm) noexcept { return name_of(algorithm, kAlgorithms); }
std::string_view to_string(Calls calls) noexcept { return name_of(calls, kCalls); }
std::string_view to_string(ErrorCode code) noexcept { return name_of(code, kErrorCodes); }
std::string_view to_string(ScaleLayout layout) noexcept { return name_of(layout, kScaleLayouts); }
std::string_view to_string(ExpertLayout layout) noexcept { return name_of(layout, kExpertLayouts); }

std::string_view to_string(Quantization quantization) noexcept {
  return name_of(quantization, kQuantizations);
}

DataType parse_data_type(std::string_view text) {
  return value_of(text, kDataTypes, "a data type");
}

ReduceOp parse_reduce_op(std::string_view text) {
  return value_of(text, kReductions, "a reduction");
}

Algorithm parse_algorithm(std::string_view text) {
  return value_of(text, kAlgorithms, "an algorithm");
}

Drain parse_drain(std::string_view text) { return value_of(text, kDrains, "a drain rule"); }

Calls parse_calls(std::string_view text) { return value_of(text, kCalls, "a kind of calls"); }

Quantization parse_quantization(std::string_view text) {
  return value_of(text, kQuantizations, "a quantization");
}

ExpertLayout parse_expert_layout(std::string_view text) {
  return value_of(text, kExpertLayouts, "a layout of experts' rows");
}

ScaleLayout parse_scale_layout(std::string_view text) {
  return value_of(text, kScaleLayouts, "a layout of scales");
}

}  // namespace symmem
