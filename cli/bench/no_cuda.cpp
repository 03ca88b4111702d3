#include <symmem/error.hpp>

#include "bench/cuda.hpp"

namespace symmem::cli {

std::function<void()> capture(StreamView /*stream*/, const std::function<void()>& /*calls*/) {
  throw Error(ErrorCode::unsupported, "this build has no CUDA");
}

std::size_t gpu_memory_in_use() { throw Error(ErrorCode::unsupported, "this build has no CUDA"); }

}  // namespace symmem::cli
