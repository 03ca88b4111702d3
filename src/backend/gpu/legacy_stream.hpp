#pragma once

#include <cstdint>

#include <symmem/stream.hpp>

namespace symmem::gpu {

/// Whether `stream` is the legacy default stream, which has two handles: null and
/// `cudaStreamLegacy`.
inline bool is_legacy_stream(StreamView stream) noexcept {
  constexpr std::uintptr_t kLegacyHandle = 1;
  const auto handle = reinterpret_cast<std::uintptr_t>(stream.native());
  return handle == 0 || handle == kLegacyHandle;
}

}  // namespace symmem::gpu
