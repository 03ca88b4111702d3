#include "check/cases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <random>
#include <span>

#include "bench/layout.hpp"
#include "bench/selections.hpp"
#include "bench/values.hpp"

namespace symmem::cli {
namespace {

constexpr std::array kReduceOps{ReduceOp::sum,    ReduceOp::avg,    ReduceOp::prod,
                                ReduceOp::min,    ReduceOp::max,    ReduceOp::bit_and,
                                ReduceOp::bit_or, ReduceOp::bit_xor};
constexpr std::array kQuantizations{Quantization::fp8_per_token, Quantization::fp8_per_128,
                                    Quantization::fp8_per_128_pow2, Quantization::nvfp4};

/// All that the norm, the router and a switch's sums take.
constexpr std::array kModelTypes{DataType::bfloat16, DataType::float16, DataType::float32};

class CaseList {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): ranks must draw alike.
  CaseList(const Operation& operation, const std::optional<KernelInfo>& kernel, int ranks)
      : operation_(operation),
        kernel_(kernel),
        ranks_(static_cast<std::size_t>(ranks)),
        multicast_(kernel && kernel->algorithm == Algorithm::multicast) {
    base_.operation = &operation;
    base_.period = 1021;
    if (kernel) base_.kernels = {std::string(kernel->name)};
  }

  std::vector<Request> make() {
    if (!operation_.takes(kData)) return {with(base_, &Request::sizes, {0})};

    // Odd counts take the paths for edges, and round ones those that are tuned.
    const std::array<std::size_t, 6> counts{1, 29, 5003, 87'509, 1024 * ranks_, 32'768 * ranks_};
    for (const bool symmetric : {true, false}) {
      base_.symmetric = symmetric;
      for (const Request& request : arithmetic()) add(request, counts[1 + draw(counts.size() - 1)]);

      const Request plain = with(base_, &Request::type, DataType::bfloat16);
      add(plain, 0);
      for (const std::size_t count : counts) add(plain, count);
      add(plain, kLargestCase / size_of(plain.type) - 1);
    }
    return std::move(cases_);
  }

 private:
  template <class Member>
  static Request with(Request request, Member Request::* member,
                      std::type_identity_t<Member> value) {
    request.*member = std::move(value);
    return request;
  }

  std::size_t draw(std::size_t choices) { return random_() % choices; }

  /// Each type, with each reduction or output that it has.
  [[nodiscard]] std::vector<Request> arithmetic() const {
    const bool few = operation_.takes(kNorm) || (multicast_ && operation_.takes(kOp));
    std::vector<Request> requests;
    for (const DataType type : few ? std::span<const DataType>(kModelTypes) : kAllDataTypes) {
      const Request typed = with(base_, &Request::type, type);
      requests.push_back(typed);
      if (operation_.takes(kNorm)) {
        requests.push_back(with(typed, &Request::output_type, DataType::float8_e4m3));
        for (const Quantization kind : kQuantizations)
          requests.push_back(with(typed, &Request::quantization, kind));
      }
      if (!operation_.takes(kOp) || multicast_) continue;
      for (const ReduceOp op : std::span(kReduceOps).subspan(1)) {
        if (is_integer(type) || !is_bitwise(op)) requests.push_back(with(typed, &Request::op, op));
      }
    }
    return requests;
  }

  void add(Request request, std::size_t count) {
    // Unless the staging has a multicast mapping, that kernel works only in a buffer, in vectors.
    const bool in_vectors = multicast_ && !may_choose_multicast();
    if (in_vectors && !request.symmetric) return;
    if (in_vectors) count = round_down(count, 16 * ranks_);

    request.in_place =
        operation_.takes(kInPlace) && output_type_for(request) == request.type && draw(3) == 0;
    if (!in_vectors && draw(3) == 0) {
      request.input_offset = 1 + draw(kLargestOffset);
      const bool one_operand = request.in_place || operation_.name == "broadcast";
      request.output_offset = one_operand ? request.input_offset : draw(kLargestOffset + 1);
    }
    if (operation_.takes(kRoot)) request.root = static_cast<int>(draw(ranks_));
    if (operation_.takes(kNorm)) {
      const std::size_t odd = request.quantization == Quantization::none ? 1001 : 1008;
      request.hidden = std::array<std::size_t, 4>{odd, odd, 2048, 7168}[draw(4)];
    }
    const bool takes_any_size = !kernel_ || (kernel_->max_bytes == SIZE_MAX && !multicast_);
    if (operation_.takes(kRows) && takes_any_size && !request.in_place && draw(4) == 0)
      request.rows = 3;

    std::size_t bytes = count * size_of(request.type);
    if (kernel_) bytes = std::min(bytes, kernel_->max_bytes);
    while (kernel_ && !has_room(*kernel_, operation_, request, bytes)) bytes /= 2;
    cases_.push_back(with(request, &Request::sizes, {bytes}));
  }

  const Operation& operation_;
  std::optional<KernelInfo> kernel_;
  std::size_t ranks_;
  bool multicast_;
  Request base_;
  std::mt19937 random_;
  std::vector<Request> cases_;
};

}  // namespace

std::vector<Request> cases_for(const Operation& operation, const std::optional<KernelInfo>& kernel,
                               int ranks) {
  return CaseList(operation, kernel, ranks).make();
}

std::vector<MoeRequest> cases_for(ExpertLayout layout, int ranks) {
  std::vector<MoeRequest> cases;
  for (const DataType type : kModelTypes) {
    for (const std::size_t tokens : {0, 1, 37}) {
      const std::size_t index = cases.size();
      MoeRequest& request = cases.emplace_back();
      request.layouts = {layout};
      request.tokens = {tokens};
      request.skewed = index % 4 == 1;
      request.bench.type = type;
      request.bench.symmetric = index % 2 == 1;
      request.bench.eager = type == DataType::float16;
      request.bench.calls = 2;
      request.bench.samples = 1;
      if (type == DataType::bfloat16) continue;  // That one has a real model's shape.
      request.experts = 3 * ranks + 1;
      request.top_k = 3;
      request.bench.hidden = 1001;
    }
  }
  return cases;
}

std::string bench_words(const Request& request) {
  const Operation& operation = *request.operation;
  std::string words(operation.name);
  const auto add = [&](bool given, std::string_view option, const auto& value) {
    if (given) words += fmt::format(" --{} {}", option, value);
  };
  add(!request.kernels.empty(), "kernel", fmt::to_string(fmt::join(request.kernels, ",")));
  add(operation.takes(kData), "dtype", to_string(request.type));
  add(operation.takes(kData), "sizes", request.sizes.front());
  add(operation.takes(kOp), "op", to_string(request.op));
  add(!request.symmetric, "memory", "ordinary");
  add(request.input_offset != 0, "offset",
      fmt::format("{},{}", request.input_offset, request.output_offset));
  add(request.root != 0, "root", request.root);
  add(request.rows != 1, "rows", request.rows);
  add(operation.takes(kNorm), "hidden", request.hidden);
  add(request.output_type.has_value(), "output-dtype", to_string(output_type_for(request)));
  add(request.quantization != Quantization::none, "quantization", to_string(request.quantization));
  return request.in_place ? words + " --in-place" : words;
}

std::string bench_words(const MoeRequest& request) {
  const Request& bench = request.bench;
  return fmt::format(
      "moe --layout {} --tokens {} --experts {} --top-k {} --hidden {} --dtype {} --routing {} "
      "--memory {}{}",
      to_string(request.layouts.front()), request.tokens.front(), request.experts, request.top_k,
      bench.hidden, to_string(bench.type), request.skewed ? "skewed" : "random",
      bench.symmetric ? "symmetric" : "ordinary", bench.eager ? " --eager" : "");
}

}  // namespace symmem::cli
