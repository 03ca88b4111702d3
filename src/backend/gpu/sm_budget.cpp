#include "backend/gpu/sm_budget.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <limits>

#include <symmem/device/detail/state.hpp>

#include "backend/gpu/launcher.hpp"
#include "base/weak_cache.hpp"

namespace symmem::gpu {
namespace {

struct RankInfo {
  std::array<char, 48> gpu;
  int process;
  int usable_sms;
  int total_sms;
  int earlier_share;
};

std::shared_ptr<std::atomic<int>> share_on(const Context& context) {
  static WeakCache<const Context*, std::atomic<int>> shares;
  return shares.get(
      &context, [] { return std::make_shared<std::atomic<int>>(std::numeric_limits<int>::max()); });
}

/// Under an MPS limit the driver reports only this process's SMs, so work back to the whole GPU.
int total_sms(int usable) {
  const auto limit = environment_variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
  const double percent = limit ? std::strtod(limit->c_str(), nullptr) : 0;
  return percent >= 1 && percent < 100 ? static_cast<int>(usable * 100 / percent) : usable;
}

RankInfo rank_info(Context& context, int earlier_share) {
  const DeviceProperties& properties = context.properties();
  const int usable = properties.processors;
  RankInfo rank{{},
                getpid(),
                usable,
                context.supports(Feature::mps) ? total_sms(usable) : usable,
                earlier_share};
  properties.uuid.copy(rank.gpu.data(), rank.gpu.size());
  return rank;
}

}  // namespace

SmBudget agree_on_sm_budget(Context& context, bootstrap::Team& team, const Settings& settings) {
  const auto share = share_on(context);
  const auto ranks =
      team.gather_values("count the SMs", [&] { return rank_info(context, *share); });

  int sms = ranks.front().usable_sms;
  for (const RankInfo& rank : ranks) {
    int on_gpu = 0;
    int in_process = 0;
    for (const RankInfo& other : ranks) {
      on_gpu += other.gpu == rank.gpu ? 1 : 0;
      in_process += other.gpu == rank.gpu && other.process == rank.process ? 1 : 0;
    }
    sms =
        std::min({sms, rank.usable_sms / in_process, rank.total_sms / on_gpu, rank.earlier_share});
  }
  *share = sms;

  // An SM holds one block of `arch::kMaxThreads`, or two of half that.
  const int blocks = std::clamp(std::min(sms, settings.max_blocks), 1, detail::kMaxBlocks);
  return {{blocks, 2 * blocks <= sms ? arch::kMaxThreads : arch::kMaxThreads / 2}, share};
}

}  // namespace symmem::gpu
