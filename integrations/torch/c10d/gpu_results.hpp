// The results of GPU calls. Nothing tells the host that a kernel has ended, so one thread polls for
// the calls whose result somebody has asked for.
#pragma once

#include <functional>
#include <optional>

#include "c10d/observed_work.hpp"

namespace symmem::pytorch::distributed {

/// Gives a call's result, or nothing while the call runs. It must not block, nor own a tensor.
using ResultPoll = std::function<std::optional<c10d::WorkResult>()>;

void watch_gpu_result(ResultPoll poll, ResultFuture future);

/// Polls now, and leaves the publishing for later. It runs no callback, so a lock may be held.
void note_gpu_results();

/// Polls now, and publishes the results.
void publish_gpu_results();

}  // namespace symmem::pytorch::distributed
