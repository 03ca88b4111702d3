#include "backend/gpu/driver/shared_ranges.hpp"

#include <algorithm>
#include <utility>

#include <symmem/arithmetic.hpp>
#include "backend/gpu/driver/mapping.hpp"
#include "base/fail.hpp"
#include "bootstrap/gather_lists.hpp"

namespace symmem::gpu {
namespace {

using Extent = SharedRanges::Extent;

/// Joins the extents that have an allocation in common.
std::vector<Extent> merge(std::vector<Extent> extents) {
  std::ranges::sort(extents, {}, &Extent::begin);
  std::vector<Extent> merged;
  for (const Extent& extent : extents) {
    if (merged.empty() || merged.back().end <= extent.begin) merged.push_back(extent);
    merged.back().end = larger(merged.back().end, extent.end);
  }
  return merged;
}

/// An engine's sleep mode unmaps virtual memory, and later maps other memory at the same address,
/// while its graphs live on. Peers would keep the old memory alive and go on using it, and CUDA
/// tells nobody. So unless it is symmem's own, only its owner's word makes it safe to share.
bool is_lasting(Gpu& gpu, const SharedAllocation& allocation) {
  return allocation.path == Path::legacy_ipc ||
         gpu.process().allocations().find(allocation.address) != nullptr;
}

}  // namespace

Extent SharedRanges::cover(const std::byte* data, std::size_t bytes) {
  const Extent range{device_pointer(data), device_pointer(data) + bytes};
  const SharedAllocation& first = allocation_at(range.begin);
  Extent extent{first.address, first.address + first.size};
  bool lasts = is_lasting(gpu_, first);
  while (extent.end < range.end) {
    const SharedAllocation& next = allocation_at(extent.end);
    require(first.path != Path::legacy_ipc && next.path != Path::legacy_ipc,
            "it spans allocations, and one is from cudaMalloc");
    lasts = lasts && is_lasting(gpu_, next);
    extent.end += next.size;
  }
  const auto holds = [&](Extent heap) {
    return heap.begin <= range.begin && range.end <= heap.end;
  };
  require(lasts || std::ranges::any_of(heaps_, holds),
          "it is virtual memory, which a sleep mode could map anew; if yours stays mapped, give it "
          "to the scope's add_heap");
  return extent;
}

const SharedAllocation& SharedRanges::allocation_at(CUdeviceptr address) {
  const auto known = allocations_.upper_bound(address);
  if (known != allocations_.end() && known->second.address <= address) return known->second;

  const auto scope = gpu_.enter();
  const SharedAllocation found = find_allocation(gpu_, handles_, mode_, byte_pointer(address), 1);
  return allocations_[found.address + found.size] = found;
}

void SharedRanges::exchange(bootstrap::Team& team, std::vector<Extent> mine) {
  mine = merge(std::move(mine));
  const auto extents = bootstrap::gather_lists<Extent>(team, "list GPU memory", mine);
  imports_.resize(extents.size());
  for (int peer = 0; peer < team.size(); ++peer) {
    for (const Extent& extent : extents[peer]) {
      imports_[peer][extent.end] = std::make_shared<Import>(gpu_, extent);
    }
  }

  std::vector<const SharedAllocation*> remaining;
  for (const Extent& extent : mine) {
    for (CUdeviceptr address = extent.begin; address < extent.end;) {
      remaining.push_back(&allocation_at(address));
      address += remaining.back()->size;
    }
  }
  // A phase carries one descriptor from each rank. A rank with nothing left sends an empty payload.
  for (bool more = true; more;) {
    const auto exports = team.gather("export GPU memory", [&] { return export_next(remaining); });
    more = false;
    for (int peer = 0; peer < team.size(); ++peer) {
      if (exports[peer].bytes.empty()) continue;
      more = true;
      if (peer != team.rank()) map(peer, exports[peer]);
    }
  }
}

bootstrap::Payload SharedRanges::export_next(std::vector<const SharedAllocation*>& remaining) {
  while (!remaining.empty()) {
    const SharedAllocation& allocation = *remaining.back();
    remaining.pop_back();
    try {
      const auto scope = gpu_.enter();
      return export_allocation(gpu_, mode_, allocation);
    } catch (const Error& error) {
      export_failure_ = error.what();
    }
  }
  return {};
}

void SharedRanges::map(int peer, const bootstrap::Payload& exported) {
  const SharedAllocation allocation = exported_allocation(exported);
  Import& target = *import_at(peer, allocation.address);
  if (!target.failure.empty()) return;
  try {
    const auto scope = gpu_.enter();
    if (target.here == 0 && allocation.path != Path::legacy_ipc) {
      const std::size_t granularity = larger(mode_.granularity, memory_granularity(gpu_));
      target.here = target.resources.reserve(
          round_up(target.theirs.end - target.theirs.begin, granularity), granularity);
    }
    const CUdeviceptr offset = allocation.address - target.theirs.begin;
    target.here =
        map_export(gpu_, mode_.locations[peer], exported, target.here + offset, target.resources) -
        offset;
    target.mapped_bytes += allocation.size;
  } catch (const Error& error) {
    target.failure = error.what();
  }
}

SharedRanges::Address SharedRanges::translate(int peer, CUdeviceptr address) const {
  const std::shared_ptr<Import>& target = import_at(peer, address);
  if (target->mapped_bytes != target->theirs.end - target->theirs.begin) {
    fail(ErrorCode::system, "cannot map the memory of rank ", peer, ": ",
         target->failure.empty() ? "that rank could not export it" : target->failure);
  }
  return {byte_pointer(target->here + (address - target->theirs.begin)), target};
}

const std::shared_ptr<SharedRanges::Import>& SharedRanges::import_at(int peer,
                                                                     CUdeviceptr address) const {
  return imports_[peer].upper_bound(address)->second;
}

}  // namespace symmem::gpu
