#include "c10d/messages.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include <ATen/core/LegacyTypeDispatch.h>

#include <symmem/adapter.hpp>
#include <symmem/limits.hpp>

#include "c10d/staging.hpp"
#include "c10d/tags.hpp"

namespace symmem::pytorch::distributed {
namespace {

/// Loading a kernel waits for those that run. So the one that writes a staged receive back must
/// have run before the receive spins, or the caller could not go on to the send that a peer awaits.
at::Tensor room_to_receive(const at::Tensor& tensor) {
  if (!tensor.is_cuda()) return writable(tensor);
  at::Tensor staged = readable(tensor);
  write_back(tensor, staged);
  return staged;
}

void send_recv_at_once(Group& group, std::span<const Message> messages, const CallOptions& options,
                       std::uint64_t ticket) {
  Tensors staged;
  std::vector<Send> sends;
  std::vector<Recv> receives;
  for (const auto& [direction, tensor, peer, tag] : messages) {
    const std::uint16_t shared = message_tag(tensor.scalar_type(), tag);
    if (direction == Message::send) {
      sends.push_back({payload(staged.emplace_back(readable(tensor))), peer, shared});
    } else {
      receives.push_back({payload(staged.emplace_back(room_to_receive(tensor))), peer, shared});
    }
  }
  symmem::post(group, ticket, sends, receives, options);
  for (std::size_t index = 0; index < messages.size(); ++index) {
    if (messages[index].direction == Message::receive) {
      write_back(messages[index].tensor, staged[index]);
    }
  }
}

/// Both ends of a message give it the same step: its number among those from its sender to its
/// receiver, and the distance between the two. A rank has at most a send and a receive in a step.
/// Ranks that take their steps in order cannot deadlock, however many each takes at a time.
std::map<std::pair<int, int>, Messages> steps_of(const Group& group,
                                                 std::span<const Message> messages) {
  std::map<std::pair<Message::Direction, int>, int> counts;
  std::map<std::pair<int, int>, Messages> steps;
  for (const Message& message : messages) {
    const int ahead = (message.peer - group.rank()) * (message.direction == Message::send ? 1 : -1);
    const int number = counts[{message.direction, message.peer}]++;
    steps[{number, (ahead + group.size()) % group.size()}].push_back(message);
  }
  return steps;
}

}  // namespace

void copy_overwritten_sends(Messages& messages) {
  if (messages.size() < 2) return;
  std::vector<Extent> written;
  for (const Message& message : messages) {
    if (message.direction == Message::receive) written.emplace_back(message.tensor);
  }
  const at::AutoDispatchBelowADInplaceOrView untracked;
  for (Message& message : messages) {
    if (message.direction != Message::send) continue;
    const Extent read(message.tensor);
    if (std::ranges::any_of(written, [&](const Extent& other) { return read.overlaps(other); })) {
      message.tensor = message.tensor.clone(at::MemoryFormat::Contiguous);
    }
  }
}

void send_recv(Group& group, std::span<const Message> messages, const CallOptions& options,
               std::uint64_t ticket) {
  if (messages.size() <= kMaxBatch) {
    send_recv_at_once(group, messages, options, ticket);
    return;
  }
  Messages all(messages.begin(), messages.end());
  copy_overwritten_sends(all);
  Messages batch;
  for (const auto& [position, step] : steps_of(group, all)) {
    if (batch.size() + step.size() > kMaxBatch) {
      send_recv_at_once(group, std::exchange(batch, {}), options, ticket);
    }
    batch.insert(batch.end(), step.begin(), step.end());
  }
  send_recv_at_once(group, batch, options, ticket);
}

c10d::OpType type_of(const Messages& messages) {
  if (messages.size() != 1) return c10d::OpType::COALESCED;
  return messages[0].direction == Message::send ? c10d::OpType::SEND : c10d::OpType::RECV;
}

Tensors tensors_of(const Messages& messages) {
  Tensors tensors;
  tensors.reserve(messages.size());
  for (const Message& message : messages) tensors.push_back(message.tensor);
  return tensors;
}

}  // namespace symmem::pytorch::distributed
