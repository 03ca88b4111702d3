#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <ATen/core/Tensor.h>
#include <c10/core/Stream.h>

#include "c10d/communicator.hpp"

namespace symmem::pytorch::distributed {

/// A process group's symmetric tensors, which its collectives use in place.
///
/// That needs every rank's operand in the same `Buffer`. Ranks drop their tensors at different
/// times, so each allocation is a vote on the host: it takes a buffer that is free on all ranks, or
/// else they make one. Buffers are kept until `clear`.
class Pool {
 public:
  struct Usage {
    std::size_t reserved = 0;
    std::size_t in_use = 0;
  };

  /// Collective. `host` carries the vote, and `owner` is the communicator of the tensor's device.
  at::Tensor allocate(std::int64_t count, const at::TensorOptions& options, Communicator& host,
                      Communicator& owner, Timeout timeout);

  [[nodiscard]] Usage usage() const;

  /// A buffer lives on while its tensor does.
  void clear();

  /// `Tensor::record_stream` for a pool's tensor. It ignores any other.
  static void record_stream(const at::Tensor& tensor, c10::Stream stream);

 private:
  class Slot;
  using Slots = std::vector<std::shared_ptr<Slot>>;

  [[nodiscard]] Slots slots() const;
  /// Null if no slot of that size and device is free on all ranks.
  [[nodiscard]] std::shared_ptr<Slot> vote(std::size_t bytes, c10::Device device,
                                           Communicator& host, Timeout timeout) const;

  mutable std::mutex mutex_;
  Slots slots_;  // In the same order on all ranks.
};

}  // namespace symmem::pytorch::distributed
