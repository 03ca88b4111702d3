// Calls the collective that all_reduce_bias_relu.cuh defines.
//
//     symmem run -n 4 -- 07_fused_collective

#include <cstdio>
#include <vector>

#include <symmem/symmem.hpp>

#include "all_reduce_bias_relu.cuh"

using namespace symmem;

int main() try {
  const Device gpu = Device::parse("cuda");
  gpu.select();
  Group group = Group::from_environment(gpu);
  AllReduceBiasRelu fused(group);

  const std::vector<float> bias{10, -10};
  std::vector<float> rows(1000 * bias.size(), 1);
  const Memory device_bias = gpu.allocate(bias.size() * sizeof(float));
  const Memory device_rows = gpu.allocate(rows.size() * sizeof(float));
  gpu.copy(device_bias.data(), bias.data(), device_bias.size());
  gpu.copy(device_rows.data(), rows.data(), device_rows.size());

  fused(device_rows.span<float>(), device_bias.span<float>(), device_rows.span<float>());

  gpu.copy(rows.data(), device_rows.data(), device_rows.size());
  group.synchronize();
  std::printf("rank %d: a row is %g, %g\n", group.rank(), rows[0], rows[1]);
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
