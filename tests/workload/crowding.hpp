// Leaves symmem's kernels few SMs to run on. Without CUDA, `crowd_as_asked` alone exists.
#pragma once

#include <functional>
#include <memory>

#include <symmem/device.hpp>

namespace symmem::test {

/// Until the result is dropped, a kernel holds all but `free_sms` of this process's SMs. Callers
/// whose times overlap share the first one's kernel. Nothing may wait for the device meanwhile.
/// It suits ranks that are threads: under MPS, another process's kernel may take the SMs left over.
[[nodiscard]] std::shared_ptr<void> crowd(Device device, int free_sms);

/// The same, if `--free-sms` asks for it. That leaves so many SMs to each of the `calls` that a
/// rank has in flight, since a call that waits keeps one.
[[nodiscard]] std::shared_ptr<void> crowd_as_asked(Device device, int calls = 1);

/// False under `--partition`.
bool has_the_whole_gpu();

/// Under `--partition`: gives `work` a stream of a green context that lasts only as long.
void in_a_new_partition(Device device, const std::function<void(StreamView)>& work);

/// Queues a kernel that needs an SM to itself, and ends at once.
void launch_wide_kernel(StreamView stream);

}  // namespace symmem::test
