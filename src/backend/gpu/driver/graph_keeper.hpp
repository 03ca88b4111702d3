#pragma once

#include <map>
#include <memory>
#include <set>

#include "backend/gpu/driver/gpu.hpp"

namespace symmem::gpu {

/// Keeps resources for CUDA graphs: until a graph, its executables and their launches are gone, or
/// else until the keeper is. The caller provides the locking.
class GraphKeeper {
 public:
  /// What one graph keeps. It may be destroyed on a thread of the driver's, so its resources must
  /// not call CUDA as they go. `DriverResources` does not.
  using Resources = std::set<std::shared_ptr<void>>;

  explicit GraphKeeper(Gpu& gpu) : gpu_(gpu) {}
  GraphKeeper(const GraphKeeper&) = delete;
  GraphKeeper& operator=(const GraphKeeper&) = delete;
  ~GraphKeeper();

  /// Those of the graph that `stream` is capturing. Throws if it is capturing none.
  std::shared_ptr<Resources> resources_of(StreamView stream);

  /// Forgets the graphs that are gone.
  void sweep();

 private:
  Gpu& gpu_;
  std::map<cuuint64_t, std::weak_ptr<Resources>> graphs_;  // By the id of their capture.
};

}  // namespace symmem::gpu
