#include "backend/capture_id.hpp"
#include "backend/device.hpp"
#include "base/fail.hpp"

namespace symmem::backend {

int cuda_device_count() { return 0; }

Device& cuda_device(int /*ordinal*/) {
  fail(ErrorCode::unsupported, "this build of symmem has no CUDA back end (SYMMEM_CUDA=OFF)");
}

bool has_hip() { return false; }

CaptureId capture_id(Device& /*gpu*/, StreamView /*stream*/) { return 0; }

Topology link_between(Device& /*first*/, Device& /*second*/) {
  fail(ErrorCode::unsupported, "this build of symmem has no GPUs to link");
}

}  // namespace symmem::backend
