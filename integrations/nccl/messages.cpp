#include "messages.hpp"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>

#include <symmem/limits.hpp>

#include "result.hpp"

namespace symmem::nccl {
namespace {

/// Checks that a rank receives what it sends itself, and drops what would stay where it is.
void pair_own_messages(std::vector<Send>& sends, std::vector<Recv>& receives, int rank) {
  constexpr int kDropped = -1;
  auto send = std::ranges::find(sends, rank, &Send::peer);
  auto receive = std::ranges::find(receives, rank, &Recv::peer);
  while (send != sends.end() && receive != receives.end() &&
         send->data.count == receive->data.count && send->tag == receive->tag) {
    if (send->data.data == receive->data.data) send->peer = receive->peer = kDropped;
    send = std::ranges::find(send + 1, sends.end(), rank, &Send::peer);
    receive = std::ranges::find(receive + 1, receives.end(), rank, &Recv::peer);
  }
  if (send != sends.end() || receive != receives.end()) {
    fail(ncclInvalidUsage, "what rank ", rank,
         " sends to itself needs a receive of the same size and type in the same group");
  }
  std::erase_if(sends, [](const Send& message) { return message.peer == kDropped; });
  std::erase_if(receives, [](const Recv& message) { return message.peer == kDropped; });
}

struct Extent {
  std::uintptr_t begin;
  std::uintptr_t end;

  explicit Extent(AnyConstSpan bytes)
      : begin(reinterpret_cast<std::uintptr_t>(bytes.data)), end(begin + bytes.count) {}
};

/// The indices of the sends whose data a receive overwrites.
std::vector<std::size_t> overwritten_sends(std::span<const Send> sends,
                                           std::span<const Recv> receives) {
  std::vector<Extent> written;
  for (const Recv& receive : receives) {
    if (receive.data.count != 0) written.emplace_back(receive.data);
  }
  std::ranges::sort(written, {}, &Extent::begin);
  const auto collide = [](const Extent& low, const Extent& high) { return low.end > high.begin; };
  require(std::ranges::adjacent_find(written, collide) == written.end(),
          "two receives of the group overlap");

  std::vector<std::size_t> indices;
  for (std::size_t index = 0; index < sends.size(); ++index) {
    const Extent read(sends[index].data);
    const auto next = std::ranges::upper_bound(written, read.begin, {}, &Extent::end);
    if (read.begin != read.end && next != written.end() && next->begin < read.end) {
      indices.push_back(index);
    }
  }
  return indices;
}

/// Splits messages into rounds of at most `quota` for each peer. A message's round depends only on
/// its number among those between its two ranks, so both put it in the same one.
template <class Message>
std::vector<std::vector<Message>> split_into_rounds(std::span<const Message> messages, int size,
                                                    std::size_t quota) {
  std::vector<std::vector<Message>> rounds;
  std::vector<std::size_t> counted(size);
  for (const Message& message : messages) {
    const std::size_t round = counted[message.peer]++ / quota;
    if (round == rounds.size()) rounds.emplace_back();
    rounds[round].push_back(message);
  }
  return rounds;
}

void transfer(Group& group, std::span<const Send> sends, std::span<const Recv> receives,
              StreamView stream) {
  if (sends.size() + receives.size() <= kMaxBatch) {
    group.send_recv(sends, receives, {.stream = stream});
    return;
  }
  const std::size_t quota = kMaxBatch / (2 * group.size());
  auto outgoing = split_into_rounds(sends, group.size(), quota);
  auto incoming = split_into_rounds(receives, group.size(), quota);
  outgoing.resize(std::max(outgoing.size(), incoming.size()));
  incoming.resize(outgoing.size());
  for (std::size_t round = 0; round < outgoing.size(); ++round) {
    group.send_recv(outgoing[round], incoming[round], {.stream = stream});
  }
}

/// The room that a copy of the message takes, so that the next one is aligned.
std::size_t padded_bytes(const Send& send) { return (send.data.count + 15) / 16 * 16; }

std::size_t bytes_to_copy(std::span<const Send> sends, std::span<const std::size_t> overwritten) {
  std::size_t bytes = 0;
  for (const std::size_t index : overwritten) bytes += padded_bytes(sends[index]);
  return bytes;
}

/// Sends copies of the `overwritten` messages. NCCL would let them race with the receives.
void transfer_in_place(Resources& resources, std::vector<Send> sends,
                       std::span<const std::size_t> overwritten, std::span<const Recv> receives,
                       StreamView stream) {
  const std::size_t bytes = bytes_to_copy(sends, overwritten);
  const Device device = resources.group.device();
  std::optional<Memory> spill;  // Freed in stream order.
  if (bytes > Resources::kScratchBytes) {
    spill = device.allocate(bytes, MemoryKind::device, {.stream = stream});
  }
  std::byte* copy = (spill ? spill : resources.scratch)->span<std::byte>().data();
  for (const std::size_t index : overwritten) {
    AnyConstSpan& message = sends[index].data;
    device.copy(copy, message.data, message.count, stream);
    message.data = std::exchange(copy, copy + padded_bytes(sends[index]));
  }
  transfer(resources.group, sends, receives, stream);
}

}  // namespace

Work plan_transfer(Communicator& communicator, std::vector<Send> sends,
                   std::vector<Recv> receives) {
  pair_own_messages(sends, receives, communicator.identity().rank);
  std::vector<std::size_t> overwritten = overwritten_sends(sends, receives);
  if (!overwritten.empty() && bytes_to_copy(sends, overwritten) <= Resources::kScratchBytes) {
    communicator.reserve_scratch();
  }
  return [sends = std::move(sends), receives = std::move(receives),
          overwritten = std::move(overwritten)](Resources& resources, StreamView stream) {
    if (!overwritten.empty()) {
      transfer_in_place(resources, sends, overwritten, receives, stream);
    } else if (!sends.empty() || !receives.empty()) {
      transfer(resources.group, sends, receives, stream);
    }
  };
}

}  // namespace symmem::nccl
