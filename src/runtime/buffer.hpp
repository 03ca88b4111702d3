#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <symmem/handle.hpp>

#include "backend/device.hpp"
#include "backend/window.hpp"
#include "os/fork.hpp"
#include "plan/island_map.hpp"

namespace symmem::runtime {

class BufferIndex;

/// The layout of a buffer's metadata: the signal pad, then the tables in which kernels find every
/// rank's data and pad. `allocate` puts the metadata after the data; `rendezvous` allocates it
/// separately.
struct MetadataLayout {
  /// Checks the sizes.
  MetadataLayout(std::size_t after, std::size_t signal_pad_bytes, int ranks);

  std::size_t pad_bytes;
  std::size_t pad;  // This and the next two are offsets in the metadata's window.
  std::size_t tables;
  std::size_t end;
};

/// The arguments of a rendezvous, by which a repeat of it is recognised.
struct Origin {
  backend::AllocationId allocation;
  const void* data;
  std::size_t bytes;
  std::size_t signal_pad_bytes;
  bool multicast;

  friend bool operator==(const Origin&, const Origin&) = default;
};

class Buffer {
 public:
  struct Parts {
    std::uint64_t id;
    std::size_t bytes;
    backend::Window data;
    backend::Window metadata_window;
    MetadataLayout metadata;
    std::optional<Origin> origin = {};
  };

  /// Fills in the tables.
  Buffer(backend::Device& device, const GroupHandle& group, std::shared_ptr<BufferIndex> index,
         Parts parts);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  [[nodiscard]] std::uint64_t id() const noexcept { return parts_.id; }
  [[nodiscard]] const std::optional<Origin>& origin() const noexcept { return parts_.origin; }
  [[nodiscard]] backend::Device& device() const noexcept { return device_; }
  [[nodiscard]] const BufferHandle& handle() const noexcept { return handle_; }

  /// Null unless it is the group's own memory.
  [[nodiscard]] backend::Scratch* scratch() const noexcept { return scratch_; }

  /// What symmem has allocated for it on this rank.
  [[nodiscard]] std::size_t allocated_bytes() const noexcept;

  /// Makes an island's buffer take the ranks of the whole group. Call it before the buffer is
  /// handed out.
  void number_ranks_by(const std::shared_ptr<const plan::IslandMap>& island_map) {
    if (!island_map_) island_map_ = island_map;
  }

  /// The index of `rank`'s copy in `copies`. Throws, naming `what`, if that rank has no copy here.
  [[nodiscard]] int place_of(int rank, std::string_view what) const;

  /// The address of each copy, indexed by `place_of`. The table itself is in host memory.
  [[nodiscard]] const std::vector<std::byte*>& copies() const noexcept { return parts_.data.peers; }

  /// One of those. Throws `unsupported` if this rank cannot reach it.
  [[nodiscard]] std::byte* copy_at(int place) const;

  [[nodiscard]] std::byte* signal_pad(int place) const noexcept {
    return parts_.metadata_window.peers[place] + parts_.metadata.pad;
  }

 private:
  os::ProcessMark mark_;
  backend::Device& device_;
  std::shared_ptr<BufferIndex> index_;
  Parts parts_;
  backend::Scratch* scratch_ = parts_.data.scratch.lock().get();
  BufferHandle handle_;
  std::shared_ptr<const plan::IslandMap> island_map_;
};

}  // namespace symmem::runtime
