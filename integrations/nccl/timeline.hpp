#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "platform.hpp"

namespace symmem::nccl {

/// Runs one communicator's calls one after another, whichever streams they are given. NCCL promises
/// that, and symmem leaves it to its caller. The calls of one graph capture form a chain of their
/// own, which takes its turn whenever the graph is launched.
class Timeline {
 public:
  /// Without `orders_graphs` a chain takes no turn: the program orders its launches.
  Timeline(Device device, bool orders_graphs);

  /// Queues `work` on the first of `streams`, as if on all of them.
  void append(const Group& group, std::span<const cudaStream_t> streams,
              const std::function<void(StreamView)>& work);

  /// Whether all calls are done, those of the graphs launched so far included.
  [[nodiscard]] bool finished() const { return end_->reached(); }

  /// Whether a graph that holds some of the calls still exists.
  [[nodiscard]] bool replayable() const { return graphs_.use_count() > 1; }

 private:
  /// The calls of one capture. Several may be in progress at once.
  struct Chain {
    std::unique_ptr<platform::Marker> end;
    std::unique_ptr<platform::Splice> splice = {};  // Null if the program orders its graphs.
    std::uint64_t capture = 0;
    cudaStream_t last_stream = nullptr;
    std::weak_ptr<void> graph = {};  // Once it expires, another capture can reuse the chain.
  };

  Chain& open_chain(cudaStream_t stream, std::uint64_t capture);

  /// Makes `stream` wait for the last call before it. Returns its chain; null outside a capture.
  Chain* follow(cudaStream_t stream, std::uint64_t capture);

  Device device_;
  bool orders_graphs_;
  std::unique_ptr<platform::Marker> end_;
  std::unique_ptr<platform::Marker> junction_;
  std::vector<Chain> chains_;
  std::shared_ptr<void> graphs_ = std::make_shared<char>();
};

}  // namespace symmem::nccl
