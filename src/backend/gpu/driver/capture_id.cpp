#include "backend/capture_id.hpp"

#include "backend/gpu/driver/gpu.hpp"
#include "backend/gpu/driver/scope.hpp"

namespace symmem::backend {

CaptureId capture_id(Device& gpu, StreamView stream) {
  auto& owner = static_cast<gpu::Gpu&>(gpu);
  const gpu::ContextScope scope(owner.driver(), owner.context(), stream.native());
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  owner.driver().cuStreamGetCaptureInfo(stream.native(), &status, &id, nullptr, nullptr, nullptr,
                                        nullptr);
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? id + 1 : 0;
}

}  // namespace symmem::backend
