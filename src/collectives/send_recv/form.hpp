#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include <symmem/adapter.hpp>

#include "backend/call.hpp"
#include "backend/device.hpp"
#include "backend/form.hpp"
#include "collectives/list.hpp"

namespace symmem::send_recv {

using Messages = std::span<const backend::Message>;

/// Moves messages between pairs of ranks.
class Form : public backend::Form {
 public:
  static constexpr plan::Operation kKey = plan::Operation::send_recv;

  virtual void run(const backend::Call& call, Messages sends, Messages receives) = 0;

  /// `run` has thrown, and receives lay in this memory of symmem's. A form that could not withdraw
  /// them keeps it.
  virtual void abandon(const std::shared_ptr<backend::Allocation>& /*memory*/) {}

  /// As in <symmem/adapter.hpp>. A form whose transfers block has none posted.
  virtual void await_posted(MessageLane /*lane*/, std::uint64_t /*ticket*/) {}
  virtual void withdraw_receives(std::uint64_t /*ticket*/) {}
};

}  // namespace symmem::send_recv
