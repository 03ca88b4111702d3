// A thin layer over one GPU or the host, so that a program is written once for both.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <symmem/attributes.hpp>
#include <symmem/memory.hpp>
#include <symmem/stream.hpp>

namespace symmem {

namespace backend {
class Device;
}

/// `cuda` is a GPU of the vendor that the library was built for, as in PyTorch.
enum class DeviceKind { cpu, cuda };

struct DeviceProperties {
  std::string vendor;
  std::string name;
  std::string architecture;  ///< `sm_90`, `gfx942`, or the host loops in use, such as `avx2`.
  std::string uuid;          ///< As `nvidia-smi` prints it; the boot id for the host.
  std::string pci_address;   ///< `0000:3b:00.0`; empty for the host.
  std::size_t memory_bytes = 0;
  int processors = 0;  ///< The SMs or CPUs that this process may use.
};

enum class Feature {
  virtual_memory,      ///< Peers map side by side; without it, buffers are pointer tables.
  descriptor_handles,  ///< Memory travels between processes as a file descriptor.
  fabric_handles,      ///< Memory travels between machines on one NVLink fabric.
  legacy_ipc,
  multicast,
  rdma,
  dma_buf,
  managed_memory,
  stream_ordered_memory,
  host_registration,
  mps,  ///< This process is a client of NVIDIA's Multi-Process Service.
};

struct Support {
  bool available = false;
  std::string reason;  ///< Why not.

  explicit operator bool() const noexcept { return available; }
};

struct AllocateOptions {
  /// Allocates, and later frees, in this stream's order. For `MemoryKind::device` only.
  std::optional<StreamView> stream = {};
  /// Lets a network card address the memory. For `MemoryKind::shareable` only.
  bool rdma = false;
};

struct EventOptions {
  bool timed = false;
};

/// A cheap value that names a device. No call but `select` changes the current CUDA device.
class SYMMEM_API Device {
 public:
  static Device cpu();
  static Device cuda(int ordinal);

  /// `cpu`, `cuda:1`, or `cuda`, which is the launcher's local rank modulo the number of GPUs.
  /// In a build for AMD GPUs, `hip` means the same as `cuda`.
  static Device parse(std::string_view text);
  static Device from_pci_address(std::string_view address);

  /// 0 where there is no driver; `Device::cuda(0)` then throws the reason.
  static int count(DeviceKind kind);

  [[nodiscard]] DeviceKind kind() const noexcept;
  [[nodiscard]] int ordinal() const noexcept;
  [[nodiscard]] const DeviceProperties& properties() const;
  [[nodiscard]] Support supports(Feature feature) const;
  [[nodiscard]] Support can_access(Device peer) const;

  /// Makes this the calling thread's current device, for the caller's own kernels.
  void select() const;
  void synchronize() const;

  [[nodiscard]] Memory allocate(std::size_t bytes, MemoryKind kind = MemoryKind::device,
                                const AllocateOptions& options = {}) const;

  /// Page-locks the caller's host memory until the result is dropped.
  [[nodiscard]] Memory register_host(void* data, std::size_t bytes) const;

  /// A dma-buf descriptor, which the caller closes, for page-aligned shareable memory.
  [[nodiscard]] int export_dma_buf(const void* data, std::size_t bytes) const;

  // In stream order. Either side of a copy may be host or device memory.
  void copy(void* destination, const void* source, std::size_t bytes, StreamView stream = {}) const;
  void fill(void* destination, std::uint8_t value, std::size_t bytes, StreamView stream = {}) const;
  void fill32(void* destination, std::uint32_t value, std::size_t count,
              StreamView stream = {}) const;

  /// A stream that does not synchronise with the default stream.
  [[nodiscard]] Stream create_stream() const;
  /// The caller keeps the stream alive.
  [[nodiscard]] Stream borrow_stream(StreamView stream) const;
  [[nodiscard]] Event create_event(const EventOptions& options = {}) const;

  friend bool operator==(Device, Device) = default;

 private:
  friend class Buffer;
  friend class Group;
  explicit Device(backend::Device& device) noexcept : device_(&device) {}

  backend::Device* device_;
};

/// `cpu` or `cuda:N`.
SYMMEM_API std::string to_string(Device device);

}  // namespace symmem
