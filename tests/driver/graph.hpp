// Captures on the substitute driver.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>

#include <symmem/stream.hpp>

#include "driver/substitute/model.hpp"

namespace symmem::substitute {

using Graph = std::shared_ptr<CUgraph_st>;

/// A graph of what `calls` queues on `stream`. Dropping it destroys it.
inline Graph capture(StreamView stream, const std::function<void()>& calls) {
  const auto begin =
      reinterpret_cast<decltype(&cuStreamBeginCapture)>(lookup("cuStreamBeginCapture"));
  const auto end = reinterpret_cast<decltype(&cuStreamEndCapture)>(lookup("cuStreamEndCapture"));
  const auto destroy = reinterpret_cast<decltype(&cuGraphDestroy)>(lookup("cuGraphDestroy"));
  CUgraph graph = nullptr;
  EXPECT_EQ(begin(stream.native(), CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  calls();
  EXPECT_EQ(end(stream.native(), &graph), CUDA_SUCCESS);
  return {graph, destroy};
}

}  // namespace symmem::substitute
