#include "runtime/calls/builder.hpp"

#include <string>

#include <symmem/limits.hpp>

#include "base/fail.hpp"

namespace symmem::runtime {
namespace {

constexpr std::size_t kMulticastAlignment = 16;

}  // namespace

plan::Ranks CallBuilder::root(int root_rank) {
  require(everyone().contains(root_rank), "root ", root_rank, " is not a rank of this group of ",
          size);
  call.signature.detail = static_cast<std::uint32_t>(root_rank);
  return {root_rank, 1};
}

void CallBuilder::channel(int number) {
  require(number >= 0 && number < kMaxChannels, "channel ", number,
          " is out of range: a group has ", kMaxChannels, " channels");
  call.signature.count = static_cast<std::uint64_t>(number);
}

void CallBuilder::reduce_with(ReduceOp op, DataType type) {
  require(op <= ReduceOp::bit_xor, "unknown reduction ", static_cast<int>(op));
  require(!is_bitwise(op) || is_integer(type), op, " takes integers, not ", type);
  call.signature.op = op;
}

void CallBuilder::require_peer(int peer) const {
  require(everyone().contains(peer), "peer ", peer, " is not a rank of this group of ", size);
}

Location CallBuilder::hold(const Region& region) const {
  Location location = group.locate(region.data, region.bytes);
  if (location.pin) held_[held_[0] ? 1 : 0] = location.pin;
  return location;
}

std::byte* CallBuilder::address(const Region& region) const {
  if (region.bytes == 0 || on_host()) return region.data;
  if (group.locate(region.data, region.bytes).operand.buffer == 0) {
    group.device().require_addressable(region.data, region.bytes, region.name, call.stream);
  }
  return region.data;
}

Operand CallBuilder::look_up(const Region& region) const {
  if (region.bytes == 0) return {region.data};
  const Operand operand = hold(region).operand;
  if (operand.buffer != 0) return operand;
  group.device().require_addressable(region.data, region.bytes, region.name, call.stream);
  return {region.data};
}

void CallBuilder::record(std::span<Operand> operands, std::span<const std::size_t> offered) const {
  if (is_recorded()) captured_->record(call, operands, offered);
}

bool CallBuilder::is_recorded() const {
  const plan::KernelId kernel = call.signature.kernel;
  return captured_ != nullptr &&
         (kernel == plan::KernelId::one_shot_bulk || kernel == plan::KernelId::two_shot_bulk ||
          call.signature.operation == plan::Operation::user_collective);
}

void CallBuilder::record_operands() {
  std::array operands{call.input, call.output};
  record(operands, offered_);
  call.input = operands[0];
  call.output = operands[1];
}

void CallBuilder::require_multicast(const Operand& operand, const Region& region,
                                    const plan::Partition& pieces) {
  if (region.bytes == 0 || stages_multicast()) return;
  if (operand.buffer == 0) {
    fail(ErrorCode::unsupported, "multicast needs ", region.name, " in a symmetric buffer, ",
         group.settings().same_bits ? "or else SYMMEM_SAME_BITS=off"
                                    : "as the group's staging has no multicast mapping");
  }
  if (operand.multicast == nullptr) {
    fail(ErrorCode::unsupported, "the buffer that holds ", region.name,
         " has no multicast mapping; SYMMEM_LOG=setup says why");
  }
  for (int owner = 0; owner < size; ++owner) {
    const std::size_t piece = pieces[owner].bytes;
    if ((reinterpret_cast<std::uintptr_t>(operand.multicast) | piece) % kMulticastAlignment != 0) {
      fail(ErrorCode::unsupported, "multicast works in units of ", kMulticastAlignment,
           " bytes, but ", region.name, " has pieces of ", piece, " bytes from offset ",
           operand.offset);
    }
  }
  digest(operand.buffer);
  digest(operand.offset);
}

void CallBuilder::digest(std::uint64_t value) {
  constexpr std::uint64_t kOddMultiplier = 0x9E37'79B9'7F4A'7C15;
  std::uint64_t mixed = (call.signature.detail + std::uint64_t{1}) * kOddMultiplier + value;
  mixed = (mixed ^ mixed >> 32) * kOddMultiplier;
  // Zero stands for a call that has nothing to digest.
  call.signature.detail = larger<std::uint64_t>(mixed >> (64 - plan::Signature::kDetailBits), 1);
}

void CallBuilder::refuse_kind() const {
  fail(ErrorCode::unsupported, "this group is only for ", group.settings().calls,
       ", as GroupOptions::calls says; use a group for all calls");
}

void CallBuilder::reject(const Error& error) const {
  if (submitted_ && group.health().failed()) {
    group.tell();
    throw;
  }

  // A rank hears of its own mistake even if a peer's has failed the group first.
  const std::string message = concat(name_of(call.signature), ": ", error.what());
  // No peer waits for a collective in a group that has none, or is suspended.
  if (is_collective(call.signature.operation) && group.settings().calls != Calls::messages &&
      !group.is_suspended()) {
    group.fail_with({error.code(), message, rank});
  }
  throw Error(error.code(), message, error.peer());
}

}  // namespace symmem::runtime
