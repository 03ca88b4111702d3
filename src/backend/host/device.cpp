#include "backend/device.hpp"

#include <algorithm>
#include <cstring>
#include <string>

#include "backend/host/engine.hpp"
#include "backend/host/local.hpp"
#include "backend/host/mapper.hpp"
#include "backend/host/memory.hpp"
#include "backend/host/stream.hpp"
#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "os/machine.hpp"

namespace symmem {
namespace host {
namespace {

DeviceProperties read_properties() {
  return {.vendor = os::processor_fact("vendor_id").value_or("unknown"),
          .name = os::processor_fact("model name").value_or("CPU"),
          .architecture = std::string(instruction_set(Settings::read())),
          .uuid = os::boot_id(),
          .pci_address = {},
          .memory_bytes = os::total_memory(),
          .processors = os::usable_processors()};
}

/// Why the host lacks `feature`, or null if it has it.
const char* obstacle_to(Feature feature) {
  switch (feature) {
    case Feature::virtual_memory:
    case Feature::descriptor_handles:
    case Feature::managed_memory:
    case Feature::stream_ordered_memory:
    case Feature::host_registration: return nullptr;
    case Feature::fabric_handles: return "host memory cannot be mapped from another machine";
    case Feature::legacy_ipc: return "legacy IPC is for cudaMalloc memory";
    case Feature::multicast: return "multicast needs GPUs on an NVSwitch";
    case Feature::rdma:
      return "RDMA allocation is for GPUs; a network card registers host memory itself";
    case Feature::dma_buf:
      return "dma-buf export is for GPUs; a network card registers host memory itself";
    case Feature::mps: return "MPS is for GPUs";
  }
  return "the feature is unknown";
}

class Device final : public backend::Device {
 public:
  [[nodiscard]] DeviceKind kind() const noexcept override { return DeviceKind::cpu; }
  [[nodiscard]] int ordinal() const noexcept override { return 0; }

  const DeviceProperties& properties() override {
    static const auto* const properties = new DeviceProperties(read_properties());
    return *properties;
  }

  Support supports(Feature feature) override {
    const char* obstacle = obstacle_to(feature);
    return obstacle == nullptr ? Support{true, {}} : Support{false, obstacle};
  }

  Support can_access(backend::Device& peer) override {
    if (&peer == this) return {true, {}};
    return {false, "the CPU cannot load from a GPU's memory"};
  }

  // There is one host, and its work is done when a call returns.
  void select() override {}
  void synchronize() override {}
  void require_no_capture(std::string_view /*what*/) override {}
  bool is_capturing(StreamView /*stream*/) override { return false; }
  void retire(std::shared_ptr<void> /*resource*/) noexcept override {}
  void retire_behind(const GroupHandle& /*group*/,
                     std::shared_ptr<void> /*resource*/) noexcept override {}

  std::shared_ptr<backend::Allocation> allocate(std::size_t bytes, MemoryKind kind,
                                                const AllocateOptions& options) override {
    if (options.rdma) fail(ErrorCode::unsupported, "allocate: ", obstacle_to(Feature::rdma));
    require_host_stream(options.stream.value_or(StreamView()));
    if (kind == MemoryKind::shareable) return Shareable::allocate(bytes);
    return kind == MemoryKind::pinned_host ? allocate_locked(bytes) : allocate_plain(bytes);
  }

  std::shared_ptr<backend::Allocation> register_host(void* data, std::size_t bytes) override {
    return lock_pages(data, bytes);
  }

  int export_dma_buf(const void* /*data*/, std::size_t /*bytes*/) override {
    fail(ErrorCode::unsupported, "export_dma_buf: ", obstacle_to(Feature::dma_buf));
  }

  void copy(void* destination, const void* source, std::size_t bytes, StreamView stream) override {
    require_host_stream(stream);
    std::memmove(destination, source, bytes);
  }

  void fill(void* destination, std::uint8_t value, std::size_t bytes, StreamView stream) override {
    require_host_stream(stream);
    std::memset(destination, value, bytes);
  }

  void fill32(void* destination, std::uint32_t value, std::size_t count,
              StreamView stream) override {
    require_host_stream(stream);
    std::fill_n(static_cast<std::uint32_t*>(destination), count, value);
  }

  std::shared_ptr<backend::Stream> create_stream() override { return make_stream(); }

  std::shared_ptr<backend::Stream> borrow_stream(StreamView stream) override {
    require_host_stream(stream);
    return make_stream();
  }

  std::shared_ptr<backend::Event> create_event(const EventOptions& options) override {
    return make_event(options);
  }

  void upload(void* destination, const void* source, std::size_t bytes) override {
    std::memcpy(destination, source, bytes);
  }

  void require_addressable(const void* data, std::size_t bytes, std::string_view what,
                           StreamView /*stream*/) override {
    require(data != nullptr || bytes == 0, what, " is null");
  }

  backend::LocalWork load_local_work(const Settings& settings) override {
    return make_local_work(settings);
  }

  backend::Membership join(bootstrap::Team& team, bootstrap::Health& health,
                           const Settings& settings, status::Recorder& recorder) override {
    backend::Membership membership{make_mapper(), nullptr};
    membership.engine = make_engine(team, health, *membership.mapper, settings, recorder);
    return membership;
  }
};

}  // namespace
}  // namespace host

backend::Device& backend::host_device() { return immortal<host::Device>(); }

}  // namespace symmem
