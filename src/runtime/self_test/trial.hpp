#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include <symmem/group.hpp>

#include "backend/device.hpp"

namespace symmem::self_test {

/// The value of each element of an operand, by its index.
using Values = std::function<float(std::size_t)>;

/// One rank's operands for a series of calls, on a group that serves nothing else. Calls reuse the
/// memory with new values, so a load that a stale cache answers gives a wrong result.
class Trial {
 public:
  /// The most elements that a call's operands may have together.
  static constexpr std::size_t kCapacity = std::size_t{1} << 22;

  /// Collective.
  explicit Trial(Group formed);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  virtual ~Trial() = default;

  /// Forgets the last call's operands. The next call's lie in a `Buffer`, or in ordinary memory.
  void begin(bool symmetric);

  /// A small integer, so that sums are exact. It depends on both arguments and on the call.
  [[nodiscard]] float value(int owner, std::size_t index) const;

  /// The sum of all ranks' `value`.
  [[nodiscard]] float sum(std::size_t index) const;

  Span<float> input(std::size_t count, const Values& values);

  /// This rank's `value`.
  Span<float> input(std::size_t count);

  /// It starts as NaNs.
  Span<float> output(std::size_t count);

  /// Waits for the call, and throws unless each element is within a relative `tolerance`.
  void expect(Span<float> result, const Values& expected, float tolerance = 0);

  Group group;
  const int rank = group.rank();
  const int size = group.size();
  const std::shared_ptr<backend::Stream> stream_owner;
  Stream stream = group.device().borrow_stream(stream_owner->view());

 protected:
  /// Tests override it, to spoil a result.
  virtual std::vector<float> fetch(Span<float> result);

 private:
  Span<float> take(std::size_t count);

  Buffer symmetric_;
  Memory ordinary_;
  Span<float> free_;
  std::size_t calls_ = 0;
};

}  // namespace symmem::self_test
