// The substitute as CUDA's driver.

#include "driver/substitute/nvidia/calls.hpp"

namespace symmem::substitute {
namespace {

template <auto Function>
struct Gate;

template <class... Arguments, CUresult (*Function)(Arguments...)>
struct Gate<Function> {
  static inline const char* name = nullptr;

  static CUresult call(Arguments... arguments) {
    return pass_gate(name, [&] { return Function(arguments...); });
  }

  static std::pair<const std::string_view, void*> listed_as(const char* listed) {
    name = listed;
    return {listed, reinterpret_cast<void*>(&call)};
  }
};

// NOLINTBEGIN(readability-non-const-parameter): cuda.h fixes the signature.
CUresult get_capture_info(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* capture,
                          CUgraph* graph, const CUgraphNode** nodes, const CUgraphEdgeData** edges,
                          std::size_t* count) {
  rule(nodes == nullptr && edges == nullptr && count == nullptr, "the substitute has no nodes");
  return describe_capture(stream, status, capture, graph);
}
// NOLINTEND(readability-non-const-parameter)

}  // namespace

void* lookup(const char* name) {
  if (std::string_view(name).starts_with("nvml")) return lookup_in_nvml(name);
#define SYMMEM_LIST(call) Gate<&substitute::call>::listed_as(#call),
#define SYMMEM_OTHER_CALLS(X) \
  X(cuStreamBeginCapture)     \
  X(cuStreamEndCapture)       \
  X(cuGraphDestroy)           \
  X(cudaGetFuncBySymbol)
  static const std::map<std::string_view, void*> table{
      Gate<&get_capture_info>::listed_as("cuStreamGetCaptureInfo"),
      SYMMEM_DRIVER_CALLS(SYMMEM_LIST) SYMMEM_OTHER_CALLS(SYMMEM_LIST)};
#undef SYMMEM_OTHER_CALLS
#undef SYMMEM_LIST
  return table.at(name);
}

std::string spelling(std::string_view name) { return std::string(name); }

}  // namespace symmem::substitute
