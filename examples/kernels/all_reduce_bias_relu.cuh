// A fused collective of your own: output = max(sum of the ranks' inputs + bias, 0). It takes any
// memory, works in place, replays from a graph, and reports ranks that disagree or are late.
#pragma once

#include <symmem/collective.hpp>
#include <symmem/device/collective.cuh>

struct BiasRelu {
  symmem::GroupHandle group;
  symmem::Input input;
  float* output;
  const float* bias;
  std::size_t count;
  std::size_t columns;
};

// NOLINTNEXTLINE(misc-use-anonymous-namespace): a kernel cannot be inline.
static __global__ void bias_relu(const __grid_constant__ BiasRelu p) {
  using namespace symmem::device;
  const auto finish = [&](auto inputs, symmem::Range tile) {
    const std::size_t first = tile.offset / sizeof(float);
    const std::size_t count = tile.bytes / sizeof(float);
    reduce(Block(), p.output + first, inputs, count);
    Block::sync();
    for (std::size_t at = first + threadIdx.x; at < first + count; at += blockDim.x)
      p.output[at] = fmaxf(p.output[at] + p.bias[at % p.columns], 0);
  };
  run_collective(p.group, [&](const Session& session) {
    return for_each_tile<float>(session, p.input, p.count * sizeof(float), finish);
  });
}

class AllReduceBiasRelu {
 public:
  /// Collective.
  explicit AllReduceBiasRelu(const symmem::Group& group)
      : collective_(group, "all_reduce_bias_relu", bias_relu) {}

  /// `output` is as long as `input`, whose rows are as long as `bias`.
  void operator()(symmem::Span<const float> input, symmem::Span<const float> bias,
                  symmem::Span<float> output, const symmem::LaunchOptions& options = {}) {
    collective_.launch(options, reads(input), writes(output), reads(bias), input.size(),
                       bias.size());
  }

 private:
  symmem::Collective<BiasRelu> collective_;
};
