#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backend/call.hpp"
#include "backend/form.hpp"
#include "collectives/list.hpp"

namespace symmem::all_to_all_uneven {

/// The counts, in elements of the signature's type. They lie either on the device or on the host.
struct UnevenExchange {
  // In the device's memory, and unchecked. Null with host counts.
  const std::int64_t* send_counts = nullptr;
  std::int64_t* received_counts = nullptr;

  std::size_t input_count = 0;  // What the operands can hold.
  std::size_t output_count = 0;

  // Valid during the call, and empty with device counts. They fit the operands, and agree on this
  // rank's own piece. A receiver whose count differs from its sender's gives up with
  // `Cause::message_mismatch`.
  std::span<const std::size_t> host_send = {};
  std::span<const std::size_t> host_receive = {};

  [[nodiscard]] bool has_host_counts() const { return !host_send.empty(); }
};

/// Runs the all-to-all whose pieces differ in size (all-to-allv).
class Form : public backend::Form {
 public:
  static constexpr plan::Operation kKey = plan::Operation::all_to_all_uneven;

  virtual void run(const backend::Collective& call, const UnevenExchange& counts) = 0;
};

}  // namespace symmem::all_to_all_uneven
