// What the benchmark needs of CUDA beyond the library's `Device`.
#pragma once

#include <cstddef>
#include <functional>

#include <symmem/stream.hpp>

namespace symmem::cli {

/// Captures the work that `calls` queues on `stream` in a CUDA graph. The result replays it there.
std::function<void()> capture(StreamView stream, const std::function<void()>& calls);

/// Bytes of the current GPU's memory that all processes together have taken.
std::size_t gpu_memory_in_use();

}  // namespace symmem::cli
