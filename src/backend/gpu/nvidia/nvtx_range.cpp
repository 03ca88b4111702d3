#include "backend/gpu/nvtx_range.hpp"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <array>
#include <cstddef>

namespace symmem::gpu {
namespace {

nvtxDomainHandle_t nvtx_domain() {
  static auto* const domain = nvtxDomainCreateA("symmem");
  return domain;
}

}  // namespace

NvtxRange::NvtxRange(const plan::Signature& signature) {
  constexpr std::size_t kLongestName = 31;
  std::array<char, 2 * kLongestName + 2> text{};
  std::size_t length = name_of(signature).copy(text.data(), text.size() - 1);
  if (signature.kernel != plan::KernelId::none) {
    length = std::min(length, kLongestName);
    text[length++] = ' ';
    to_string(signature.kernel).copy(text.data() + length, kLongestName);
  }

  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = text.data();
  nvtxDomainRangePushEx(nvtx_domain(), &attributes);
}

NvtxRange::~NvtxRange() { nvtxDomainRangePop(nvtx_domain()); }

}  // namespace symmem::gpu
