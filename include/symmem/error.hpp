#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include <symmem/attributes.hpp>

namespace symmem {

enum class ErrorCode {
  invalid_argument,  ///< This rank's arguments or settings are wrong.
  unsupported,       ///< This back end, driver or machine cannot do it.
  out_of_memory,
  mismatch,   ///< Ranks disagree about a call or a setting.
  timeout,    ///< A wait passed its deadline.
  peer_lost,  ///< A rank that a wait needs has died or left the group.
  aborted,    ///< `Group::abort` was called, or a peer's call was rejected.
  system,     ///< An operating system or driver call failed.
};

SYMMEM_API std::string_view to_string(ErrorCode code) noexcept;

/// The only exception that symmem throws on purpose.
class SYMMEM_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, std::optional<int> peer = std::nullopt)
      : std::runtime_error(message), code_(code), peer_(peer) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

  /// The rank to blame, where there is one, by its number in the group.
  [[nodiscard]] std::optional<int> peer() const noexcept { return peer_; }

 private:
  ErrorCode code_;
  std::optional<int> peer_;
};

}  // namespace symmem
