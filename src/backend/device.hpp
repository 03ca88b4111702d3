// The memory half of a back end. The runtime has checked what does not depend on the back end.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <symmem/device.hpp>

#include "backend/engine.hpp"
#include "backend/local.hpp"
#include "backend/window.hpp"
#include "base/settings.hpp"
#include "bootstrap/health.hpp"
#include "bootstrap/team.hpp"

namespace symmem::status {
class Recorder;
}

namespace symmem::backend {

class Allocation {
 public:
  virtual ~Allocation() = default;

  std::byte* data = nullptr;
  std::size_t size = 0;
  bool host_accessible = false;
};

class Event {
 public:
  virtual ~Event() = default;

  virtual void record(StreamView stream) = 0;
  virtual bool query() = 0;
  virtual void synchronize() = 0;
  virtual std::chrono::duration<double> elapsed_since(Event& start) = 0;
};

/// A 32- or 64-bit value at an address.
struct Word {
  void* address;
  std::uint64_t value;
  std::size_t bytes;
};

class Stream {
 public:
  virtual ~Stream() = default;

  [[nodiscard]] virtual StreamView view() const noexcept = 0;
  virtual bool query() = 0;
  virtual void synchronize() = 0;
  virtual void wait(Event& event) = 0;
  virtual void enqueue(std::function<void()> callback) = 0;
  virtual void write_value(Word word) = 0;
  virtual void wait_value(Word word, Comparison comparison, std::chrono::nanoseconds timeout) = 0;
};

/// The GPUs that one NVLink fabric joins (MNNVL), on whichever machines.
struct Clique {
  std::array<std::uint8_t, 16> cluster = {};  // Its UUID, which is zero where there is none.
  std::uint32_t id = 0;

  [[nodiscard]] bool exists() const { return cluster != Clique().cluster; }
  friend bool operator==(const Clique&, const Clique&) = default;
};

/// What a back end adds to a group.
struct Membership {
  std::unique_ptr<Mapper> mapper;
  std::unique_ptr<Engine> engine;
  std::string topology_reason = {};
  bool fell_back = false;  // To host memory, because a link failed.
};

/// One per device, alive until the process ends. Every member may be called from any thread.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual DeviceKind kind() const noexcept = 0;
  [[nodiscard]] virtual int ordinal() const noexcept = 0;
  virtual const DeviceProperties& properties() = 0;
  virtual Support supports(Feature feature) = 0;
  virtual Support can_access(Device& peer) = 0;
  virtual Clique clique() { return {}; }

  /// Whether groups check known answers as they form, unless `SYMMEM_SELF_TEST` says otherwise.
  [[nodiscard]] virtual bool needs_self_test() const noexcept { return false; }

  virtual void select() = 0;
  virtual void synchronize() = 0;

  virtual std::shared_ptr<Allocation> allocate(std::size_t bytes, MemoryKind kind,
                                               const AllocateOptions& options) = 0;
  virtual std::shared_ptr<Allocation> register_host(void* data, std::size_t bytes) = 0;
  virtual int export_dma_buf(const void* data, std::size_t bytes) = 0;

  virtual void copy(void* destination, const void* source, std::size_t bytes,
                    StreamView stream) = 0;
  virtual void fill(void* destination, std::uint8_t value, std::size_t bytes,
                    StreamView stream) = 0;
  virtual void fill32(void* destination, std::uint32_t value, std::size_t count,
                      StreamView stream) = 0;

  virtual std::shared_ptr<Stream> create_stream() = 0;

  /// For set-up. Where streams share hardware queues, its work lies behind none of the program's.
  virtual std::shared_ptr<Stream> create_private_stream() { return create_stream(); }
  virtual std::shared_ptr<Stream> borrow_stream(StreamView stream) = 0;
  virtual std::shared_ptr<Event> create_event(const EventOptions& options) = 0;

  /// Copies from the host now, for set-up. It waits for none of the work that others have queued.
  virtual void upload(void* destination, const void* source, std::size_t bytes) = 0;

  /// Throws `invalid_argument`, naming `what`, if the device is known to be unable to address it
  /// in work that is queued on `stream`.
  virtual void require_addressable(const void* data, std::size_t bytes, std::string_view what,
                                   StreamView stream) = 0;

  /// Throws `invalid_argument`, naming `what`, if this thread is known to be capturing a graph.
  virtual void require_no_capture(std::string_view what) = 0;

  virtual bool is_capturing(StreamView stream) = 0;

  /// Keeps `resource` as long as the graph that `stream` is capturing, if any, can run. It may be
  /// destroyed on a thread of the driver's, and so must not call the device as it goes.
  virtual void keep_for_graph(const std::shared_ptr<void>& /*resource*/, StreamView /*stream*/) {}

  /// Destroys `resource` once the work that symmem has queued so far is done. Never waits.
  virtual void retire(std::shared_ptr<void> resource) noexcept = 0;

  /// Like `retire`, but waits only for the work of the engine whose handle is `group`. That engine
  /// must queue no more work.
  virtual void retire_behind(const GroupHandle& group, std::shared_ptr<void> resource) noexcept = 0;

  /// Makes `stream` wait for the work that the engine of `group` has queued so far. A host engine
  /// queues none.
  virtual void follow(const GroupHandle& /*group*/, StreamView /*stream*/) {}

  /// Loads the routines that work on one rank's memory alone. Call it during set-up, after `join`.
  virtual LocalWork load_local_work(const Settings& settings) = 0;

  /// Collective. `settings` already reflects the group's options, and the runtime has compared them
  /// across ranks. `health` and `recorder` outlive the result.
  virtual Membership join(bootstrap::Team& team, bootstrap::Health& health,
                          const Settings& settings, status::Recorder& recorder) = 0;
};

Device& host_device();

// A build without CUDA has no devices, and `cuda_device` throws `unsupported` to say so.
int cuda_device_count();
Device& cuda_device(int ordinal);

/// Whether those are AMD's.
bool has_hip();

/// Both are GPUs.
Topology link_between(Device& first, Device& second);

}  // namespace symmem::backend
