#pragma once

#include <memory>
#include <string>
#include <vector>

#include <torch/csrc/distributed/c10d/symm_mem/SymmetricMemory.hpp>

#include "symmetric/allocation.hpp"
#include "symmetric/flag_calls.hpp"

namespace symmem::pytorch::symmetric {

/// What `rendezvous` returns: a whole allocation, and the offset of the tensor's storage in it.
class Handle final : public c10d::symmetric_memory::SymmetricMemory {
 public:
  Handle(std::shared_ptr<Allocation> allocation, const Mapping& mapping, std::size_t offset)
      : allocation_(std::move(allocation)), mapping_(mapping), offset_(offset) {}

  int get_rank() override { return buffer().group.rank; }
  int get_world_size() override { return buffer().group.size; }
  c10::Device get_device() override { return allocation_->device(); }
  bool world_within_direct_access() override { return true; }
  // NOLINTNEXTLINE(modernize-use-override): older versions of PyTorch lack it.
  std::string get_group_name() { return mapping_.group_name; }

  size_t get_buffer_size() override { return allocation_->size(); }
  size_t get_offset() override { return offset_; }
  std::vector<void*> get_buffer_ptrs() override;
  std::vector<void*> get_signal_pad_ptrs() override;
  void** get_buffer_ptrs_dev() override;
  void** get_signal_pad_ptrs_dev() override;
  bool has_multicast_support() override { return buffer().multicast != nullptr; }
  void* get_multicast_ptr() override;

  // A timeout of 0 is the group's.
  void barrier(int channel, size_t timeout_ms) override;
  void put_signal(int dst_rank, int channel, size_t timeout_ms) override;
  void wait_signal(int src_rank, int channel, size_t timeout_ms) override;

 private:
  [[nodiscard]] const BufferHandle& buffer() const noexcept { return mapping_.buffer.handle(); }
  void signal(RankRange receivers, RankRange senders, int channel, std::size_t timeout_ms);

  std::shared_ptr<Allocation> allocation_;
  const Mapping& mapping_;
  std::size_t offset_;
};

}  // namespace symmem::pytorch::symmetric
