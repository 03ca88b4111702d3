#pragma once

#include <cstdint>

#include <symmem/stream.hpp>

namespace symmem::backend {

class Device;

/// Tells the graph captures of a process apart; 0 stands for none.
using CaptureId = std::uint64_t;

/// The capture that a stream of `gpu` takes part in.
CaptureId capture_id(Device& gpu, StreamView stream);

}  // namespace symmem::backend
