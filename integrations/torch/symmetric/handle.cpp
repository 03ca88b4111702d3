#include "symmetric/handle.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "c10d/registry.hpp"
#include "errors.hpp"
#include "symmetric/flags.hpp"

namespace symmem::pytorch::symmetric {
namespace {

constexpr std::uint64_t kNanosecondsPerMillisecond = 1'000'000;
constexpr std::uint64_t kLongestTimeoutMs =
    std::numeric_limits<std::int64_t>::max() / kNanosecondsPerMillisecond;

void** as_table(const PeerPointer<std::byte>& pointer) {
  return reinterpret_cast<void**>(const_cast<std::byte**>(pointer.table));
}

}  // namespace

std::vector<void*> Handle::get_buffer_ptrs() {
  std::vector<void*> pointers(get_world_size());
  for (int rank = 0; void*& pointer : pointers) pointer = mapping_.buffer.peer(rank++).data();
  return pointers;
}

std::vector<void*> Handle::get_signal_pad_ptrs() {
  std::vector<void*> pointers(get_world_size());
  for (int rank = 0; void*& pointer : pointers) pointer = mapping_.buffer.signal_pad(rank++).data();
  return pointers;
}

void** Handle::get_buffer_ptrs_dev() {
  mapping_.buffer.require_views();
  return as_table(buffer().data);
}

void** Handle::get_signal_pad_ptrs_dev() { return as_table(buffer().signal_pad); }

void* Handle::get_multicast_ptr() {
  return has_multicast_support() ? buffer().multicast + offset_ : nullptr;
}

void Handle::barrier(int channel, size_t timeout_ms) {
  const RankRange everyone{0, get_world_size()};
  signal(everyone, everyone, channel, timeout_ms);
}

void Handle::put_signal(int dst_rank, int channel, size_t timeout_ms) {
  signal({dst_rank, 1}, {}, channel, timeout_ms);
}

void Handle::wait_signal(int src_rank, int channel, size_t timeout_ms) {
  signal({}, {src_rank, 1}, channel, timeout_ms);
}

void Handle::signal(RankRange receivers, RankRange senders, int channel, std::size_t timeout_ms) {
  distributed::translate_for_the_program([&] {
    const int ranks = get_world_size();
    for (const int peer : {receivers.first, senders.first}) {
      require(peer >= 0 && peer < ranks, peer, " is not a rank of this group of ", ranks);
    }
    const std::size_t channels = buffer().signal_pad_size / sizeof(std::uint32_t) / ranks;
    require(channel >= 0 && std::cmp_less(channel, channels), "there is no channel ", channel,
            ": a signal pad of ", buffer().signal_pad_size, " bytes has ", channels, " for ", ranks,
            " ranks");

    const auto first_slot = static_cast<std::size_t>(channel) * ranks;
    PadCall call{.group = buffer().group,
                 .channel = buffer().signal_pad.as<std::uint32_t>() + first_slot,
                 .receivers = receivers,
                 .senders = senders};
    if (timeout_ms != 0) {
      call.group.timeout_ns = std::min(timeout_ms, kLongestTimeoutMs) * kNanosecondsPerMillisecond;
    }
    exchange_signals(*mapping_.ordered, call);
  });
}

}  // namespace symmem::pytorch::symmetric
