#include "c10d/profiler.hpp"

#include <utility>
#include <vector>

#include <ATen/core/ivalue.h>
#include <c10/util/ThreadLocalDebugInfo.h>
#include <torch/csrc/profiler/orchestration/observer.h>

namespace symmem::pytorch::distributed {
namespace {

/// PyTorch has no accessor for whether a profiler still has its callbacks.
struct ProfilerState : torch::profiler::impl::ProfilerStateBase {
  /// Whether this thread has the state of a profiler that has since been stopped.
  static bool has_stopped() {
    const auto* state = static_cast<const ProfilerStateBase*>(
        c10::ThreadLocalDebugInfo::get(c10::DebugInfoKind::PROFILER_STATE));
    return state != nullptr && state->*&ProfilerState::handle_ == 0;
  }
};

}  // namespace

Profiler current_profiler() {
  if (!at::getStepCallbacksUnlessEmpty(at::RecordScope::USER_SCOPE)) return nullptr;
  return std::make_shared<const at::ThreadLocalState>();
}

ProfilerRange::ProfilerRange(const char* title, const Tensors& tensors) { begin(title, tensors); }

ProfilerRange::ProfilerRange(Profiler profiler, const char* title, const Tensors& tensors)
    : profiler_(std::move(profiler)) {
  if (!profiler_) return;
  const at::ThreadLocalStateGuard as_caller(*profiler_);
  if (!ProfilerState::has_stopped()) begin(title, tensors);
}

ProfilerRange::~ProfilerRange() {
  if (!profiler_ || !range_) return;
  const at::ThreadLocalStateGuard as_caller(*profiler_);
  // A profiler that has stopped has freed the range's record, and must not be found to write to it.
  std::optional<c10::DebugInfoGuard> hidden;
  if (ProfilerState::has_stopped()) hidden.emplace(c10::DebugInfoKind::PROFILER_STATE, nullptr);
  range_.reset();
}

void ProfilerRange::begin(const char* title, const Tensors& tensors) {
  auto callbacks = at::getStepCallbacksUnlessEmpty(at::RecordScope::USER_SCOPE);
  if (!callbacks || title == nullptr) return;
  const std::vector<c10::IValue> inputs(tensors.begin(), tensors.end());
  range_.emplace(*std::move(callbacks)).before(title, &inputs);
}

const char* title_of(c10d::OpType type) {
  using enum c10d::OpType;
  switch (type) {
    case ALLREDUCE: return "symmem:all_reduce";
    case REDUCE: return "symmem:reduce";
    case REDUCE_SCATTER:
    case _REDUCE_SCATTER_BASE: return "symmem:reduce_scatter";
    case BROADCAST: return "symmem:broadcast";
    case ALLGATHER:
    case _ALLGATHER_BASE:
    case ALLGATHER_COALESCED: return "symmem:all_gather";
    case GATHER: return "symmem:gather";
    case SCATTER: return "symmem:scatter";
    case ALLTOALL:
    case ALLTOALL_BASE: return "symmem:all_to_all";
    case BARRIER: return "symmem:barrier";
    case SEND: return "symmem:send";
    case RECV: return "symmem:recv";
    default: return "symmem:coalesced";
  }
}

}  // namespace symmem::pytorch::distributed
