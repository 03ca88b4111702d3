// The whole host API. It needs no CUDA header; kernel authors add <symmem/device/kernel.cuh>.
#pragma once

#include <symmem/buffer.hpp>
#include <symmem/capture.hpp>
#include <symmem/data_type.hpp>
#include <symmem/device.hpp>
#include <symmem/dispatch.hpp>
#include <symmem/error.hpp>
#include <symmem/group.hpp>
#include <symmem/handle.hpp>
#include <symmem/limits.hpp>
#include <symmem/memory.hpp>
#include <symmem/network.hpp>
#include <symmem/options.hpp>
#include <symmem/router.hpp>
#include <symmem/span.hpp>
#include <symmem/statistics.hpp>
#include <symmem/stream.hpp>
