#pragma once

#include <cstdint>
#include <optional>

#include <c10/core/Event.h>
#include <c10/core/Stream.h>

namespace symmem::pytorch::distributed {

/// The graph capture that a stream takes part in; 0 for none.
using Capture = std::uint64_t;
Capture capture_of(c10::Stream stream);

/// GPU calls that must run one after another, whichever streams they are queued on.
///
/// CUDA allows no dependency into or out of a capture, so each starts the sequence afresh. A replay
/// is ordered by the stream that it is launched on.
class Sequence {
 public:
  /// Holds `stream` back until the last call is done.
  void join(c10::Stream stream, Capture capture) {
    if (last_stream_.value_or(stream) != stream && capture_ == capture) last_.block(stream);
  }

  /// Records the end of the last call: all that `stream` has been given so far.
  void extend(c10::Stream stream, Capture capture) {
    last_.record(stream);
    last_stream_ = stream;
    capture_ = capture;
  }

  [[nodiscard]] bool is_done() const { return capture_ != 0 || !last_stream_ || last_.query(); }

  /// A stream for the calls that run beside the caller's work. Its priority is high, since peers
  /// wait for them.
  c10::Stream side_stream(c10::Device device);

 private:
  c10::Event last_{c10::kCUDA};
  std::optional<c10::Stream> last_stream_;
  Capture capture_ = 0;
  std::optional<c10::Stream> side_stream_;
};

}  // namespace symmem::pytorch::distributed
