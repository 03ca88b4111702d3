// What the back end asks of a communicator.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <vector>

#include <ATen/core/Tensor.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include <symmem/adapter.hpp>
#include <symmem/group.hpp>

namespace symmem::pytorch::distributed {

using Tensors = std::vector<at::Tensor>;
using WorkHandle = c10::intrusive_ptr<c10d::Work>;

/// What a collective's body runs with. On a GPU, `stream` is also PyTorch's current stream.
struct Invocation {
  Group& group;
  const Tensors& inputs;
  const Tensors& outputs;
  StreamView stream;
  Timeout timeout;

  /// Any of symmem's option structs, completed with the stream and the deadline.
  template <class Options>
  [[nodiscard]] Options with(Options options = {}) const {
    options.stream = stream;
    options.timeout = timeout;
    return options;
  }
};

/// How PyTorch's profiler and flight recorder see a call. The back end's own calls have the
/// default.
struct Label {
  const char* title = nullptr;  ///< Of its range in the profiler.
  std::uint64_t number = 0;     ///< Among the group's collectives, or among its messages; from 1.
  bool timed = false;
  bool recorded = false;  ///< Whether it needs a work even if it is synchronous.
};

struct Collective {
  c10d::OpType type;
  Tensors inputs;
  Tensors outputs;  ///< A tensor that is changed in place is listed only here.
  std::function<void(const Invocation&)> body;
  bool takes_sparse = false;
  Label label = {};

  /// The tensors that tell its device and its size.
  [[nodiscard]] const Tensors& operands() const { return inputs.empty() ? outputs : inputs; }
};

struct Message {
  enum Direction { send, receive };

  /// The peer of a receive that names no source.
  static constexpr int kAnyPeer = std::numeric_limits<int>::min();

  Direction direction;
  at::Tensor tensor;
  int peer;
  std::int64_t tag = 0;  ///< Beyond PyTorch's 32 bits, the back end's own.
};

using Messages = std::vector<Message>;

/// Runs `step`, and returns the exception that it throws, or null.
template <class Step>
std::exception_ptr outcome_of(const Step& step) noexcept {
  try {
    step();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace symmem::pytorch::distributed
