#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/gpu/driver/driver_resources.hpp"
#include "backend/gpu/driver/shared_allocation.hpp"
#include "backend/gpu/driver/sharing_mode.hpp"
#include "bootstrap/team.hpp"

namespace symmem::gpu {

/// Maps any number of ranges of each rank's own memory into its peers, each allocation once. Unlike
/// a rendezvous, a range may span allocations of virtual memory, and what fails for one range
/// leaves the others usable.
class SharedRanges {
 public:
  /// Whole allocations that lie side by side, by their owner's addresses.
  struct Extent {
    CUdeviceptr begin;
    CUdeviceptr end;
  };

  struct Address {
    std::byte* here;
    std::shared_ptr<void> owner;  // Keeps the mapping.
  };

  /// `heaps` are where the program has promised to leave virtual memory mapped.
  SharedRanges(Gpu& gpu, const SharingMode& mode, std::span<const Extent> heaps)
      : gpu_(gpu), mode_(mode), heaps_(heaps), handles_(gpu) {}

  /// Local. The allocations that hold a range. Throws, with the reason, if they cannot be shared.
  Extent cover(const std::byte* data, std::size_t bytes);

  /// Collective, and once. Maps the extents that each rank names, which come from its `cover`.
  void exchange(bootstrap::Team& team, std::vector<Extent> mine);

  /// Where an address in one of `peer`'s extents is mapped. Throws, with the reason, if it is not.
  [[nodiscard]] Address translate(int peer, CUdeviceptr address) const;

  /// Why this rank could not export an allocation. Empty if it could export all.
  [[nodiscard]] const std::string& export_failure() const noexcept { return export_failure_; }

 private:
  /// A peer's extent in this process.
  struct Import {
    Import(Gpu& gpu, Extent extent) : resources(gpu), theirs(extent) {}

    DriverResources resources;
    Extent theirs;
    CUdeviceptr here = 0;
    std::size_t mapped_bytes = 0;
    std::string failure;
  };

  const SharedAllocation& allocation_at(CUdeviceptr address);
  bootstrap::Payload export_next(std::vector<const SharedAllocation*>& remaining);
  void map(int peer, const bootstrap::Payload& exported);
  [[nodiscard]] const std::shared_ptr<Import>& import_at(int peer, CUdeviceptr address) const;

  Gpu& gpu_;
  const SharingMode& mode_;
  std::span<const Extent> heaps_;
  BorrowedHandles handles_;                              // Of `allocations_`.
  std::map<CUdeviceptr, SharedAllocation> allocations_;  // This rank's, by where they end.
  std::string export_failure_;
  std::vector<std::map<CUdeviceptr, std::shared_ptr<Import>>> imports_;  // By rank, and likewise.
};

}  // namespace symmem::gpu
