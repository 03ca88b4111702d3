// A GPU group takes memory and loads kernels only for the calls that it is for.
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <symmem/device/detail/workspace.hpp>

#include "bootstrap/health.hpp"
#include "collectives/list.hpp"
#include "driver/cluster.hpp"
#include "status/recorder.hpp"

namespace symmem::test::group_calls {
namespace {

class AlwaysHealthy final : public bootstrap::Health {
 public:
  AlwaysHealthy() : Health(kNever) {}

  bool gone(int /*rank*/) noexcept override { return false; }
  Error fail(const bootstrap::Fault& fault) override { throw Error(fault.code, "no test fails"); }
  [[nodiscard]] std::optional<Error> error() const override { return std::nullopt; }
  os::Doorbell& doorbell(int /*rank*/) noexcept override { return doorbell_; }
  os::Doorbell& common_doorbell() noexcept override { return doorbell_; }

 private:
  static inline const std::atomic<std::uint32_t> kNever = 0;
  os::Doorbell doorbell_;
};

struct Outcome {
  std::optional<Error> error;
  int kernels_loaded = 0;
};

/// Makes the engine of a group of one, on a GPU that has `memory_bytes`.
Outcome join(Calls calls, std::size_t memory_bytes = std::size_t{1} << 32) {
  Cluster cluster(process_per_gpu(1), {.memory_bytes = memory_bytes});
  AlwaysHealthy health;
  Settings settings;
  settings.calls = calls;
  status::Recorder recorder(0, 1, 0);
  Outcome outcome;
  cluster.run([&](Member& member) {
    outcome.error =
        error_of([&] { return member.gpu.join(member.team, health, settings, recorder); });
  });
  outcome.kernels_loaded =
      substitute::calls(substitute::kHip ? "hipGetFuncBySymbol" : "cuFuncLoad");
  return outcome;
}

TEST(GroupCalls, DecideTheMemory) {
  // For rounding up to pages, which have 2 MiB where flags need legacy IPC.
  constexpr std::size_t kSlack = substitute::kHip ? 2 * kMiB : 256 * kKiB;
  const std::size_t collectives = sizeof(detail::Workspace) + kSlack;
  const std::size_t messages =
      detail::kCollectivesOffset + send_recv::kGpuRecipe.scratch_bytes(1) + kSlack;
  EXPECT_FALSE(join(Calls::collectives, collectives).error);
  EXPECT_FALSE(join(Calls::messages, messages).error);
  EXPECT_TRUE(is_error(join(Calls::all, collectives).error, ErrorCode::out_of_memory));
  EXPECT_TRUE(is_error(join(Calls::all, messages).error, ErrorCode::out_of_memory));
}

TEST(GroupCalls, DecideTheKernels) {
  const int all = join(Calls::all).kernels_loaded;
  const int collectives = join(Calls::collectives).kernels_loaded;
  const int messages = join(Calls::messages).kernels_loaded;
  EXPECT_LT(collectives, all);
  EXPECT_LT(messages, all);
  EXPECT_LT(collectives + messages - all, 12) << "both should load only the signals and the like";
}

}  // namespace
}  // namespace symmem::test::group_calls
