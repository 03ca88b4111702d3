// What a graph owns. Graphs here hold no work, and cannot be launched.

#include <utility>

#include "driver/substitute/state.hpp"

namespace symmem::substitute {

CUresult describe_capture(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* capture,
                          CUgraph* graph) {
  const CUresult result = substitute::cuStreamIsCapturing(stream, status);
  if (result == CUDA_SUCCESS && *status == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    *capture = stream->graph->capture;
    if (graph != nullptr) *graph = stream->graph;
  }
  return result;
}

CUresult cuUserObjectCreate(CUuserObject* object, void* pointer, CUhostFn destroy,
                            unsigned references, unsigned flags) {
  rule(references != 0 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC,
       "it takes a reference and the one flag");
  *object = &state().user_objects.emplace_back(CUuserObject_st{pointer, destroy, references});
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  rule(object->references >= count, "the caller must own the references");
  object->references -= count;
  if (object->references != 0) return CUDA_SUCCESS;
  // The driver runs it on a thread of its own, so it holds up no other call.
  this_thread().in_host_function = true;
  state_mutex().unlock();
  object->destroy(object->pointer);
  state_mutex().lock();
  this_thread().in_host_function = false;
  return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
  rule(count == 1 && flags == CU_GRAPH_USER_OBJECT_MOVE, "the substitute only moves one reference");
  graph->objects.push_back(object);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  for (CUuserObject object : std::exchange(graph->objects, {})) {
    static_cast<void>(substitute::cuUserObjectRelease(object, 1));
  }
  return CUDA_SUCCESS;
}

}  // namespace symmem::substitute
