#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "backend/gpu/context.hpp"
#include "backend/gpu/driver/peer_links.hpp"
#include "backend/gpu/driver/pinned_pool.hpp"
#include "backend/gpu/driver/process.hpp"
#include "backend/gpu/driver/scope.hpp"
#include "backend/gpu/driver/stream_registry.hpp"
#include "base/weak_cache.hpp"

namespace symmem::gpu {

struct IpcMapping;

/// One GPU, through its primary context. The context is created on first use, because it takes much
/// memory.
class Gpu final : public Context {
 public:
  Gpu(Process& process, int ordinal);

  // gpu.cpp
  [[nodiscard]] DeviceKind kind() const noexcept override { return DeviceKind::cuda; }
  [[nodiscard]] int ordinal() const noexcept override { return ordinal_; }
  [[nodiscard]] bool needs_self_test() const noexcept override;
  void select() override;
  void synchronize() override;
  void copy(void* destination, const void* source, std::size_t bytes, StreamView stream) override;
  void fill(void* destination, std::uint8_t value, std::size_t bytes, StreamView stream) override;
  void fill32(void* destination, std::uint32_t value, std::size_t count,
              StreamView stream) override;
  void upload(void* destination, const void* source, std::size_t bytes) override;
  void retire(std::shared_ptr<void> resource) noexcept override;
  void retire_behind(const GroupHandle& group, std::shared_ptr<void> resource) noexcept override;
  void follow(const GroupHandle& group, StreamView stream) override;
  backend::Membership join(bootstrap::Team& team, bootstrap::Health& health,
                           const Settings& settings, status::Recorder& recorder) override;
  backend::LocalWork load_local_work(const Settings& settings) override;
  StreamView private_stream() override;
  std::shared_ptr<void> pinned_page() override;
  void* device_address(void* pinned) override;
  Kernel load(const void* symbol) override;
  [[nodiscard]] Watchdog& watchdog() noexcept override { return watchdog_; }

  // The vendor's launch.cpp
  Kernel load_user_kernel(void* handle) override;
  bool launch(const Kernel& kernel, Grid grid, const void* parameter, StreamView stream,
              const void* owner = nullptr) override;

  // features.cpp
  const DeviceProperties& properties() override;
  Support supports(Feature feature) override;
  Support can_access(Device& peer) override;
  const PeerLinks& peer_links();

  // The vendor defines these.
  backend::Clique clique() override;

  /// What the GPU and the driver can do, whatever the settings say.
  Support probe(Feature feature);

  // host_memory.cpp
  backend::Window share_host_memory(bootstrap::Team& team, std::size_t bytes) override;

  // allocation.cpp
  std::shared_ptr<backend::Allocation> allocate(std::size_t bytes, MemoryKind kind,
                                                const AllocateOptions& options) override;
  std::shared_ptr<backend::Allocation> register_host(void* data, std::size_t bytes) override;
  int export_dma_buf(const void* data, std::size_t bytes) override;

  // addressing.cpp
  void require_addressable(const void* data, std::size_t bytes, std::string_view what,
                           StreamView stream) override;

  // stream.cpp and event.cpp
  std::shared_ptr<backend::Stream> create_stream() override;
  std::shared_ptr<backend::Stream> create_private_stream() override;
  std::shared_ptr<backend::Stream> borrow_stream(StreamView stream) override;
  std::shared_ptr<backend::Event> create_event(const EventOptions& options) override;
  void require_no_capture(std::string_view what) override;
  bool is_capturing(StreamView stream) override;

  // graph_keeper.cpp
  void keep_for_graph(const std::shared_ptr<void>& resource, StreamView stream) override;

  // For the rest of the back end.
  [[nodiscard]] Process& process() const noexcept { return process_; }
  [[nodiscard]] const Driver& driver() const noexcept { return driver_; }
  [[nodiscard]] CUdevice device() const noexcept { return device_; }
  [[nodiscard]] const CUuuid& uuid() const noexcept { return uuid_; }
  [[nodiscard]] VendorState& vendor() noexcept { return vendor_; }
  [[nodiscard]] int attribute(CUdevice_attribute which) const;
  [[nodiscard]] StreamRegistry& streams() noexcept { return streams_; }

  const PrimaryContext& context() {
    if (!started_.load(std::memory_order_acquire)) start();  // Pairs with the store in `start`.
    return context_;
  }

  /// The scope of every driver call but those that queue work.
  [[nodiscard]] RelaxedScope enter() { return {driver_, context()}; }
  [[nodiscard]] RelaxedScope enter(StreamView stream) {
    return {driver_, context(), stream.native()};
  }

  /// Runs `enqueue`, which adds work to `stream`, so that releases wait for that work. Returns
  /// false if a graph captured it.
  template <class Enqueue>
  bool submit(StreamView stream, const Enqueue& enqueue, const void* owner = nullptr) {
    const ContextScope scope(driver_, context(), stream.native());
    if (process_.reaper().track(context(), stream.native(), owner, enqueue)) return true;
    note_capture(stream);
    return false;
  }

  /// Runs `enqueue(stream)` on the private stream, and waits for that stream alone.
  template <class Enqueue>
  void run_now(const Enqueue& enqueue) {
    const auto scope = enter();
    enqueue(private_stream_);
    driver_.cuStreamSynchronize(private_stream_);
  }

  void zero_now(void* data, std::size_t bytes);

  /// Loads the device layer's kernels and fills the pinned pool. Both may wait for the device, so
  /// they must happen before any kernel spins.
  void prepare();

  /// Other processes' `cudaMalloc` memory that is open in this context, by process and id.
  using IpcMappings = WeakCache<std::pair<os::Token, backend::AllocationId>, IpcMapping>;
  [[nodiscard]] IpcMappings& ipc_mappings() noexcept { return ipc_mappings_; }

 private:
  void start();
  std::shared_ptr<backend::Stream> adopt_stream(CUstream native);

  /// The driver makes such a copy itself, and first waits for the stream. Where symmetric memory is
  /// the host's that could deadlock, so a kernel does it. False if this copy is not of that kind.
  bool copy_within_host_memory(void* destination, const void* source, std::size_t bytes,
                               StreamView stream);

  // The vendor defines these.
  [[nodiscard]] CUuuid find_uuid() const;
  void add_vendor_properties(DeviceProperties& properties);
  PeerLinks find_peer_links();
  Kernel load_anew(const void* symbol);
  int make_dma_buf(const void* data, std::size_t bytes);
  void note_capture(StreamView stream);  // So that `await_all_work` covers the graph's replays.
  void await_all_work();

  Process& process_;
  const Driver& driver_;
  int ordinal_;
  CUdevice device_;
  CUuuid uuid_;
  VendorState vendor_{driver_, device_};

  std::mutex start_mutex_;
  std::atomic<bool> started_ = false;
  PrimaryContext context_;
  CUstream private_stream_ = nullptr;

  std::mutex features_mutex_;
  std::optional<DeviceProperties> properties_;

  std::mutex peer_links_mutex_;
  std::optional<PeerLinks> peer_links_;

  std::atomic<bool> prepared_ = false;
  std::mutex kernels_mutex_;
  std::map<const void*, Kernel> kernels_;

  std::once_flag host_copy_loaded_;
  std::atomic<bool> shares_host_memory_ = false;  // Set once the next is.
  decltype(backend::LocalWork::copy_rows) host_copy_;

  PinnedPool pinned_pool_{driver_};
  Watchdog watchdog_;
  StreamRegistry streams_;
  IpcMappings ipc_mappings_;
};

}  // namespace symmem::gpu
