#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "symmetric/allocation.hpp"
#include "symmetric/handle.hpp"

namespace symmem::pytorch::symmetric {

/// The back end of `torch.distributed._symmetric_memory`, for one type of device.
class Allocator final : public c10d::symmetric_memory::SymmetricMemoryAllocator {
 public:
  explicit Allocator(c10::DeviceType type) : type_(type) {}

  /// For the CPU or CUDA. It is never destroyed.
  static const c10::intrusive_ptr<Allocator>& of(c10::DeviceType type);

  /// The allocation that holds this address, or null.
  [[nodiscard]] std::shared_ptr<Allocation> find(const void* address);

  void* alloc(size_t size, int device_idx, const std::optional<std::string>& group_name) override;
  void free(void* ptr) override;
  size_t get_alloc_size(void* ptr) override;
  c10::intrusive_ptr<c10d::symmetric_memory::SymmetricMemory> rendezvous(
      void* ptr, const std::optional<std::string>& group_name) override;
  bool has_multicast_support(int device_idx) override;
  c10::DeviceType supported_device_type() override { return type_; }
  std::string name() override { return "SYMMEM"; }
  // NOLINTNEXTLINE(modernize-use-override): older versions of PyTorch lack it.
  bool has_allocation(void* ptr) { return find(ptr) != nullptr; }

 private:
  struct Entry {
    std::shared_ptr<Allocation> allocation;
    /// By mapping and offset, so that a repeated rendezvous gives the same object.
    std::map<std::pair<const Mapping*, std::size_t>, c10::intrusive_ptr<Handle>> handles = {};
  };

  [[nodiscard]] c10::Device device_at(int index) const;

  c10::DeviceType type_;
  std::mutex mutex_;
  std::map<const void*, Entry, std::greater<>> entries_;  // Highest address first.
};

}  // namespace symmem::pytorch::symmetric
