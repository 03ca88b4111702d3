#include "runtime/buffer.hpp"

#include <string_view>
#include <utility>

#include <symmem/buffer.hpp>

#include <symmem/arithmetic.hpp>
#include "base/checked.hpp"
#include "base/fail.hpp"
#include "os/exit.hpp"
#include "runtime/buffer_index.hpp"

namespace symmem {
namespace runtime {
namespace {

/// Keeps the data, the pad and the tables out of each other's cache lines.
constexpr std::size_t kPartAlignment = 256;

PeerPointer<std::byte> peer_pointer(const backend::Window& window, std::size_t offset,
                                    std::byte* const* table) {
  return {.base = window.stride != 0 ? window.base + offset : nullptr,
          .stride = window.stride,
          .table = table};
}

}  // namespace

MetadataLayout::MetadataLayout(std::size_t after, std::size_t signal_pad_bytes, int ranks)
    : pad_bytes(signal_pad_bytes),
      pad(round_up(checked_size(after, "the buffer"), kPartAlignment)),
      tables(
          round_up(checked_sum(pad, pad_bytes, "the buffer with its signal pad"), kPartAlignment)),
      end(tables + (2 * static_cast<std::size_t>(ranks) * sizeof(std::byte*))) {}

Buffer::Buffer(backend::Device& device, const GroupHandle& group,
               std::shared_ptr<BufferIndex> index, Parts parts)
    : device_(device), index_(std::move(index)), parts_(std::move(parts)) {
  std::vector<std::byte*> entries = copies();
  for (int rank = 0; rank < group.size; ++rank) entries.push_back(signal_pad(rank));
  std::byte* place = parts_.metadata_window.peers[group.rank] + parts_.metadata.tables;
  device.upload(place, static_cast<const void*>(entries.data()),
                entries.size() * sizeof(std::byte*));

  const auto* tables = reinterpret_cast<std::byte* const*>(place);
  handle_ = {
      .group = group,
      .data = peer_pointer(parts_.data, 0, tables),
      .size = parts_.bytes,
      .multicast = parts_.data.multicast,
      .signal_pad = peer_pointer(parts_.metadata_window, parts_.metadata.pad, tables + group.size),
      .signal_pad_size = parts_.metadata.pad_bytes};
}

Buffer::~Buffer() {
  // A forked child may have inherited the index locked.
  if (!mark_.inherited()) index_->erase(*this);
  for (backend::Window* window : {&parts_.data, &parts_.metadata_window}) {
    // During `exit`, other threads may still be in calls on this memory.
    os::is_exiting() ? os::abandon(std::move(window->owner))
                     : device_.retire(std::move(window->owner));
  }
}

std::size_t Buffer::allocated_bytes() const noexcept {
  // A GPU allocates whole granules, which the stride shows. The host's stride has gaps.
  const bool on_host = device_.kind() == DeviceKind::cpu;
  return larger(parts_.metadata.end, on_host ? 0 : parts_.metadata_window.stride);
}

std::byte* Buffer::copy_at(int place) const {
  if (copies()[place] == nullptr) {
    fail(ErrorCode::unsupported,
         "this group's GPUs have no peer access (SYMMEM_LOG=setup says why), so a buffer from "
         "rendezvous has no view of a peer's copy; one from allocate has, in host memory");
  }
  return copies()[place];
}

int Buffer::place_of(int rank, std::string_view what) const {
  const int size = island_map_ ? island_map_->size() : handle_.group.size;
  require(rank >= 0 && rank < size, what, ": ", rank, " is not a rank of this group of ", size);
  return island_map_ ? island_map_->place_of_neighbour(rank) : rank;
}

}  // namespace runtime

namespace {

Span<std::byte> copy_at(const runtime::Buffer& buffer, int place, std::size_t alignment) {
  std::byte* data = buffer.copy_at(place);
  require_aligned(data, alignment, "this copy of the buffer");
  return {data, buffer.handle().size, buffer.device().kind() == DeviceKind::cpu};
}

}  // namespace

std::size_t Buffer::size() const noexcept { return handle().size; }

Device Buffer::device() const noexcept { return Device(buffer_->device()); }

const BufferHandle& Buffer::handle() const noexcept { return buffer_->handle(); }

void Buffer::require_views() const {
  for (int place = 0; place < handle().group.size; ++place) (void)buffer_->copy_at(place);
}

Span<std::byte> Buffer::local_bytes(std::size_t alignment) const {
  return copy_at(*buffer_, handle().group.rank, alignment);
}

Span<std::byte> Buffer::peer_bytes(int rank, std::size_t alignment) const {
  return copy_at(*buffer_, buffer_->place_of(rank, "peer"), alignment);
}

Span<std::byte> Buffer::signal_pad_bytes(int rank, std::size_t alignment) const {
  std::byte* data = buffer_->signal_pad(buffer_->place_of(rank, "signal_pad"));
  require_aligned(data, alignment, "the signal pad");
  return {data, handle().signal_pad_size, device().kind() == DeviceKind::cpu};
}

}  // namespace symmem
