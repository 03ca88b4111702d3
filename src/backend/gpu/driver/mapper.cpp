#include "backend/gpu/driver/mapper.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include <symmem/arithmetic.hpp>
#include "backend/gpu/driver/captured_operands.hpp"
#include "backend/gpu/driver/mapping.hpp"
#include "backend/gpu/driver/scratch.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"

namespace symmem::gpu {
namespace {

/// Where a rank's part of a rendezvous lies.
struct MappedPart {
  SharedAllocation allocation;
  std::size_t offset;
};

/// Scratch that cannot be given back.
class FixedScratch final : public backend::Scratch {
 public:
  using Scratch::Scratch;

  void save() override {
    if constexpr (!kRemapsAddresses) {
      fail(ErrorCode::unsupported, "suspend: ", kApi,
           " cannot be relied on to put other memory behind an address that graphs still use");
    }
    fail(ErrorCode::unsupported,
         "suspend: this group shares memory by legacy IPC, which cannot keep an address without "
         "its memory; SYMMEM_LOG=setup says why it has no virtual memory");
  }
};

class Mapper final : public backend::GraphMapper {
 public:
  Mapper(Gpu& gpu, SharingMode mode, Settings settings)
      : gpu_(gpu), mode_(std::move(mode)), settings_(std::move(settings)) {}

  backend::Window allocate(bootstrap::Team& team, std::size_t bytes, bool multicast) override {
    return allocate_for(Contents::data, team, bytes, multicast);
  }

  backend::Window allocate_scratch(bootstrap::Team& team,
                                   const backend::ScratchRequest& request) override {
    if constexpr (kRemapsAddresses) {
      if (mode_.path != Path::legacy_ipc)
        return make_scratch(gpu_, team, mode_, settings_, request);
    }
    return as_scratch(allocate_for(Contents::flags, team, request.bytes, request.multicast),
                      std::make_shared<FixedScratch>(request));
  }

  backend::AllocationId identify(const void* data, std::size_t bytes) override {
    const auto scope = gpu_.enter();
    BorrowedHandles handles(gpu_);
    return find_allocation(gpu_, handles, mode_, data, bytes).id;
  }

  backend::Window map(bootstrap::Team& team, void* data, std::size_t bytes,
                      bool multicast) override {
    BorrowedHandles handles(gpu_);
    auto mapping = std::make_shared<Mapping>(gpu_);
    const auto ranges = team.gather_values("identify GPU memory", [&] {
      const auto scope = gpu_.enter();
      mapping->mine = find_allocation(gpu_, handles, mode_, data, bytes);
      auto owner = gpu_.process().allocations().find(mapping->mine.address);
      mapping->is_borrowed = owner == nullptr;
      mapping->resources.keep(std::move(owner));
      return MappedPart{mapping->mine, device_pointer(data) - mapping->mine.address};
    });
    mapping = find_or_map(team, ranges, std::move(mapping));

    std::vector<std::size_t> offsets;
    std::size_t common_size = mapping->mine.size;
    for (const MappedPart& range : ranges) {
      offsets.push_back(range.offset);
      common_size = smaller(common_size, range.allocation.size);
    }
    multicast = multicast && mode_.multicast && is_flat(*mapping, offsets);
    if (multicast && !mapping->multicast_tried) {
      const std::size_t bound = round_down(common_size, mode_.multicast_granularity);
      if (bound != 0) {
        mapping->multicast =
            make_multicast(gpu_, team, mode_, settings_, {mapping->mine.handle, bound, nullptr});
      }
      mapping->multicast_tried = true;
    }

    backend::Window window = open_window(mapping, offsets, bytes, multicast);
    window.peers[team.rank()] = static_cast<std::byte*>(data);
    return window;
  }

  backend::CapturedOperands& captured_operands() noexcept override { return *captured_; }

 private:
  backend::Window allocate_for(Contents contents, bootstrap::Team& team, std::size_t bytes,
                               bool multicast) {
    multicast = multicast && mode_.multicast;
    const auto mapping = std::make_shared<Mapping>(gpu_);
    const SharedAllocation& mine = mapping->mine;
    auto exports = team.gather("allocate GPU memory", [&] {
      const auto scope = gpu_.enter();
      return create_and_export(gpu_, mode_, bytes,
                               multicast ? mode_.multicast_granularity : mode_.granularity,
                               contents, *mapping);
    });

    const auto zero = [&] { gpu_.zero_now(mapping->addresses[team.rank()], mine.size); };
    team.agree("map GPU memory", [&] {
      const auto scope = gpu_.enter();
      map_allocations(gpu_, mode_, team.rank(), std::exchange(exports, {}), *mapping);
      if (!multicast) zero();
    });
    if (multicast) {
      mapping->multicast = make_multicast(
          gpu_, team, mode_, settings_, {mine.handle, mine.size, mapping->addresses[team.rank()]});
      team.agree("zero GPU memory", zero);
    }
    if (mine.path != Path::legacy_ipc)
      gpu_.process().allocations().insert(device_pointer(mapping->addresses[team.rank()]), mapping);
    return open_window(mapping, std::vector<std::size_t>(team.size()), bytes, multicast);
  }

  /// Each rank drops its buffers on its own, so a mapping is reused only if every rank still has
  /// it.
  std::shared_ptr<Mapping> find_or_map(bootstrap::Team& team, const std::vector<MappedPart>& ranges,
                                       std::shared_ptr<Mapping> fresh) {
    std::vector<backend::AllocationId> ids(ranges.size());
    std::ranges::transform(ranges, ids.begin(),
                           [](const MappedPart& range) { return range.allocation.id; });
    std::shared_ptr<Mapping> known = mappings_.find(ids);
    const auto have = team.gather_values("look for a mapping", [&] { return known ? 1 : 0; });
    const bool reuse = std::ranges::count(have, 0) == 0;
    log(settings_, LogLevel::setup, "rank ", team.rank(), " shares an allocation of ",
        fresh->mine.size, " bytes by ", fresh->mine.path, reuse ? ", already mapped" : "");
    if (reuse) return known;

    auto exports = team.gather("export GPU memory", [&] {
      const auto scope = gpu_.enter();
      return export_allocation(gpu_, mode_, fresh->mine);
    });
    team.agree("map GPU memory", [&] {
      const auto scope = gpu_.enter();
      map_allocations(gpu_, mode_, team.rank(), std::exchange(exports, {}), *fresh);
    });
    mappings_.insert(ids, fresh);
    return fresh;
  }

  static bool is_flat(const Mapping& mapping, const std::vector<std::size_t>& offsets) {
    return mapping.stride != 0 && std::ranges::min(offsets) == std::ranges::max(offsets);
  }

  static backend::Window open_window(const std::shared_ptr<Mapping>& mapping,
                                     const std::vector<std::size_t>& offsets, std::size_t bytes,
                                     bool multicast) {
    backend::Window window;
    window.owner = mapping;
    for (std::size_t rank = 0; rank < offsets.size(); ++rank) {
      window.peers.push_back(mapping->addresses[rank] + offsets[rank]);
    }
    if (!is_flat(*mapping, offsets)) return window;

    window.base = window.peers.front();
    window.stride = mapping->stride;
    if (multicast && mapping->multicast && offsets.front() + bytes <= mapping->multicast->size) {
      window.multicast = mapping->multicast->address + offsets.front();
    }
    return window;
  }

  Gpu& gpu_;
  SharingMode mode_;
  Settings settings_;
  WeakCache<std::vector<backend::AllocationId>, Mapping> mappings_;
  std::unique_ptr<backend::CapturedOperands> captured_ = make_captured_operands(gpu_, mode_);
};

}  // namespace

std::unique_ptr<backend::Mapper> make_mapper(Gpu& gpu, SharingMode mode, const Settings& settings) {
  return std::make_unique<Mapper>(gpu, std::move(mode), settings);
}

}  // namespace symmem::gpu
