#include "backend/gpu/driver/graph_keeper.hpp"

#include "base/fail.hpp"

namespace symmem::gpu {
namespace {

using Reference = std::shared_ptr<GraphKeeper::Resources>;

/// Gives `graph` a reference, as a user object. Its executables and their launches inherit it.
void attach(const Driver& driver, CUgraph graph, const Reference& resources) {
  auto reference = std::make_unique<Reference>(resources);
  CUuserObject object = nullptr;
  driver.cuUserObjectCreate(
      &object, reference.get(), [](void* owned) { delete static_cast<Reference*>(owned); }, 1,
      CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  reference.release();  // NOLINT(bugprone-unused-return-value): the object owns it now.

  const Outcome outcome =
      driver.cuGraphRetainUserObject.attempt(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (!outcome) driver.cuUserObjectRelease.attempt(object, 1);
  outcome.check();
}

/// The id of the stream's capture, and its graph.
std::pair<cuuint64_t, CUgraph> capture_of(const Driver& driver, StreamView stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t capture = 0;
  CUgraph graph = nullptr;
  driver.cuStreamGetCaptureInfo(stream.native(), &status, &capture, &graph, nullptr, nullptr,
                                nullptr);
  require(status == CU_STREAM_CAPTURE_STATUS_ACTIVE, "the stream's capture has been invalidated");
  return {capture, graph};
}

}  // namespace

void Gpu::keep_for_graph(const std::shared_ptr<void>& resource, StreamView stream) {
  if (!is_capturing(stream)) return;
  const auto scope = enter(stream);
  attach(driver_, capture_of(driver_, stream).second,
         std::make_shared<GraphKeeper::Resources>(GraphKeeper::Resources{resource}));
}

GraphKeeper::~GraphKeeper() {
  for (const auto& [capture, weak] : graphs_) {
    if (const Reference resources = weak.lock()) resources->clear();
  }
}

Reference GraphKeeper::resources_of(StreamView stream) {
  const auto scope = gpu_.enter(stream);
  const auto [capture, graph] = capture_of(gpu_.driver(), stream);
  Reference resources = graphs_[capture].lock();
  if (!resources) {
    resources = std::make_shared<Resources>();
    attach(gpu_.driver(), graph, resources);
    graphs_[capture] = resources;
  }
  return resources;
}

void GraphKeeper::sweep() {
  std::erase_if(graphs_, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace symmem::gpu
