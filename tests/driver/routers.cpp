// The limits of a router on a GPU, on the substitute driver.
#include <symmem/symmem.hpp>

#include "driver/two_gpus.hpp"
#include "harness/errors.hpp"

namespace symmem::test {
namespace {

TEST(GpuRouter, RefusesMoreThan2048ExpertsOnlyByExpert) {
  on_two_gpus([](Group& group) {
    const auto error_with = [&](int local_experts, ExpertLayout layout) {
      return error_of([&] {
        return Router(group, {.experts = 8,
                              .top_k = 2,
                              .hidden = 64,
                              .max_tokens = 4,
                              .layout = layout,
                              .local_experts = local_experts});
      });
    };
    EXPECT_TRUE(is_error(error_with(1025, ExpertLayout::by_expert), ErrorCode::unsupported,
                         {"2 ranks x 1025 local_experts", "limit of 2048"}));
    EXPECT_FALSE(error_with(1024, ExpertLayout::by_expert));
    EXPECT_FALSE(error_with(1025, ExpertLayout::flat));
  });
}

}  // namespace
}  // namespace symmem::test
