#include "c10d/sequence.hpp"

#include <cstddef>

#include <c10/core/impl/VirtualGuardImpl.h>

#include "c10d/driver.hpp"

namespace symmem::pytorch::distributed {

Capture capture_of(c10::Stream stream) {
  using GetCaptureInfo = int(void* stream, int* status, Capture* capture, void** graph,
                             const void** dependencies, std::size_t* count);
  static auto* const get_capture_info = reinterpret_cast<GetCaptureInfo*>(
      find_driver_call("cuStreamGetCaptureInfo_v2", "hipStreamGetCaptureInfo_v2"));
  TORCH_CHECK(get_capture_info != nullptr, "the GPU's driver lacks StreamGetCaptureInfo_v2");

  constexpr int kActive = 1;  // CU_STREAM_CAPTURE_STATUS_ACTIVE
  int status = 0;
  Capture capture = 0;
  const int error =
      get_capture_info(stream.native_handle(), &status, &capture, nullptr, nullptr, nullptr);
  return error == 0 && status == kActive ? capture + 1 : 0;
}

c10::Stream Sequence::side_stream(c10::Device device) {
  if (!side_stream_) {
    side_stream_ = c10::impl::VirtualGuardImpl(c10::kCUDA)
                       .getStreamFromGlobalPool(device, /*isHighPriority=*/true);
  }
  return *side_stream_;
}

}  // namespace symmem::pytorch::distributed
