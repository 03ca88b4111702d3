// The calls that move data between two ranks.
#include <algorithm>
#include <array>
#include <cstdint>
#include <forward_list>
#include <span>
#include <utility>
#include <vector>

#include <symmem/adapter.hpp>
#include <symmem/group.hpp>
#include <symmem/limits.hpp>

#include "backend/incident.hpp"
#include "base/checked.hpp"
#include "base/fail.hpp"
#include "collectives/send_recv/form.hpp"
#include "runtime/calls/builder.hpp"

namespace symmem {
namespace {

using backend::Message;
using plan::Operation;
using runtime::CallBuilder;
using runtime::Region;

/// Checks the messages of one call, and keeps the buffers that they lie in until it is queued.
class MessageChecker {
 public:
  explicit MessageChecker(const CallBuilder& builder)
      : builder_(builder), on_gpu_(builder.group.device().kind() != DeviceKind::cpu) {}

  Message operator()(AnyConstSpan data, int peer, std::uint16_t tag = 0) {
    builder_.require_peer(peer);
    const Region region = Region::checked(data, "data");
    require(region.bytes <= backend::kMaxMessageBytes, "data is too large: ", region.bytes,
            " bytes");
    const Operand* symmetric = on_gpu_ && region.bytes != 0 ? locate(region) : nullptr;
    return {region.data, region.bytes, peer, region.type, tag, symmetric};
  }

 private:
  const Operand* locate(const Region& region) {
    runtime::Location location = builder_.group.locate(region.data, region.bytes);
    if (location.operand.buffer != 0) return &held_.emplace_front(std::move(location)).operand;
    builder_.group.device().require_addressable(region.data, region.bytes, region.name,
                                                builder_.call.stream);
    return nullptr;
  }

  const CallBuilder& builder_;
  bool on_gpu_;
  std::forward_list<runtime::Location> held_;
};

/// The receives that overlap another message of the batch, in order.
std::vector<Message*> overlapping_receives(std::span<Message> batch, std::size_t sends) {
  std::array<Message*, kMaxBatch> storage;
  std::size_t used = 0;
  for (Message& message : batch) {
    if (message.bytes != 0) storage[used++] = &message;
  }
  const std::span by_address(storage.data(), used);
  std::ranges::sort(by_address, {},
                    [](const Message* message) { return symmem::address_of(message->data); });

  std::vector<Message*> found;
  std::uintptr_t used_until = 0;
  for (std::size_t index = 0; index < used; ++index) {
    Message* message = by_address[index];
    const std::uintptr_t end = symmem::address_of(message->data) + message->bytes;
    const bool overlaps =
        symmem::address_of(message->data) < used_until ||
        (index + 1 < used && symmem::address_of(by_address[index + 1]->data) < end);
    if (overlaps && message >= batch.data() + sends) found.push_back(message);
    used_until = larger(used_until, end);
  }
  std::ranges::sort(found);
  return found;
}

/// The messages of a batch move in any order. So a receive that overlaps another lands in scratch
/// memory, and is copied to its place once all have moved.
void transfer_batch(CallBuilder& builder, std::span<Message> batch, std::size_t sends) {
  const auto transfer = [&](send_recv::Form& form) {
    form.run(builder.call, batch.first(sends), batch.subspan(sends));
  };
  const std::vector<Message*> staged = overlapping_receives(batch, sends);
  auto& form = builder.submit<send_recv::Form>();
  if (staged.empty()) {
    transfer(form);
    return;
  }

  constexpr std::size_t kAlignment = 128;
  std::size_t bytes = 0;
  for (const Message* message : staged) bytes += round_up(message->bytes, kAlignment);
  backend::Device& device = builder.group.device();
  const auto scratch = device.allocate(bytes, MemoryKind::device, {.stream = builder.call.stream});

  std::vector<std::byte*> places;
  for (std::byte* next = scratch->data; Message* message : staged) {
    places.push_back(std::exchange(message->data, next));
    message->symmetric = nullptr;
    next += round_up(message->bytes, kAlignment);
  }
  try {
    transfer(form);
  } catch (...) {
    form.abandon(scratch);
    throw;
  }
  for (auto place = places.begin(); const Message* message : staged) {
    device.copy(*place++, message->data, message->bytes, builder.call.stream);
  }
}

}  // namespace

void Group::send(AnyConstSpan data, int peer, const CallOptions& options) {
  CallBuilder::perform(*this, Operation::send, options, [&](CallBuilder& builder) {
    MessageChecker checked(builder);
    const Message message = checked(data, peer);
    builder.elements(data.count, data.type);
    builder.submit<send_recv::Form>().run(builder.call, {&message, 1}, {});
  });
}

void Group::recv(AnySpan data, int peer, const CallOptions& options) {
  CallBuilder::perform(*this, Operation::recv, options, [&](CallBuilder& builder) {
    MessageChecker checked(builder);
    const Message message = checked(data, peer);
    builder.elements(data.count, data.type);
    builder.submit<send_recv::Form>().run(builder.call, {}, {&message, 1});
  });
}

void Group::send_recv(std::span<const Send> sends, std::span<const Recv> receives,
                      const CallOptions& options) {
  post(*this, 0, sends, receives, options);
}

void post(Group& group, std::uint64_t ticket, std::span<const Send> sends,
          std::span<const Recv> receives, const CallOptions& options) {
  CallBuilder::perform(group, Operation::send_recv, options, [&](CallBuilder& builder) {
    const std::size_t total = sends.size() + receives.size();
    require(total <= kMaxBatch, total, " messages are past the limit of ", kMaxBatch);

    std::array<Message, kMaxBatch> storage;
    const std::span batch(storage.data(), total);
    auto next = batch.begin();
    MessageChecker checked(builder);
    for (const auto& [data, peer, tag] : sends) *next++ = checked(data, peer, tag);
    for (const auto& [data, peer, tag] : receives) *next++ = checked(data, peer, tag);

    builder.call.signature.count = total;
    builder.call.ticket = ticket;
    for (const Message& message : batch) builder.call.bytes += message.bytes;
    builder.has_kernel = total != 0;
    transfer_batch(builder, batch, sends.size());
  });
}

void await_posted(Group& group, MessageLane lane, std::uint64_t ticket) {
  require(lane.peer >= 0 && lane.peer < group.size(), "await_posted: ", lane.peer,
          " is not a rank of this group of ", group.size());
  auto* form = runtime::Group::of(group).engine().form<send_recv::Form>();
  if (form != nullptr) form->await_posted(lane, ticket);
}

void withdraw_receives(Group& group, std::uint64_t ticket) {
  auto* form = runtime::Group::of(group).engine().form<send_recv::Form>();
  if (form != nullptr) form->withdraw_receives(ticket);
}

}  // namespace symmem
