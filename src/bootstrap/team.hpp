#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/fail.hpp"
#include "os/descriptor.hpp"

namespace symmem::bootstrap {

/// One rank's contribution to a phase of set-up.
struct Payload {
  static constexpr std::size_t kMaxBytes = 1024;

  std::vector<std::byte> bytes;
  std::shared_ptr<const os::Descriptor> descriptor;  // Optional. Travels on one machine only.

  template <class T>
  static Payload of(const T& value, std::shared_ptr<const os::Descriptor> descriptor = {}) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= kMaxBytes);
    const auto* first = reinterpret_cast<const std::byte*>(&value);
    return {{first, first + sizeof(T)}, std::move(descriptor)};
  }

  template <class T>
  [[nodiscard]] T as() const {
    if (bytes.size() != sizeof(T)) {
      fail(ErrorCode::mismatch, "a peer sent ", bytes.size(), " bytes, not ", sizeof(T));
    }
    T value;
    std::memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }
};

/// The ranks of a group, as set-up sees them. Set-up is a series of phases: each rank runs a local
/// step that may throw, and then the ranks all-gather the results. So all go on, or all unwind.
class Team {
 public:
  virtual ~Team() = default;

  [[nodiscard]] virtual int rank() const noexcept = 0;
  [[nodiscard]] virtual int size() const noexcept = 0;
  [[nodiscard]] virtual bool spans_machines() const noexcept = 0;

  /// Runs `step` and returns every rank's payload. If a step throws, its rank rethrows and the
  /// others throw `aborted` with the cause; the team stays usable. Ranks in phases of different
  /// names throw `mismatch`. A lost or late rank gives `peer_lost` or `timeout`.
  virtual std::vector<Payload> gather(std::string_view phase,
                                      const std::function<Payload()>& step) = 0;

  /// A phase with nothing to exchange but success.
  void agree(std::string_view phase, const std::function<void()>& step) {
    gather(phase, [&] {
      step();
      return Payload{};
    });
  }

  /// A phase that exchanges one plain value.
  template <class Step, class T = std::invoke_result_t<Step>>
  std::vector<T> gather_values(std::string_view phase, const Step& step) {
    std::vector<T> values;
    for (const Payload& payload : gather(phase, [&] { return Payload::of(step()); })) {
      values.push_back(payload.template as<T>());
    }
    return values;
  }
};

}  // namespace symmem::bootstrap
