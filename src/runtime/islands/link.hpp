#pragma once

#include <any>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <symmem/device.hpp>
#include <symmem/network.hpp>

#include "backend/call.hpp"
#include "runtime/buffer.hpp"
#include "runtime/islands/relay.hpp"
#include "runtime/islands/waits.hpp"

namespace symmem::islands {

/// Keeps apart the messages of calls that ranks have not agreed to make in one order.
enum class Tag { collective, transfer, setup };

struct Batch {
  /// The messages of an all-gather among `ranks`. This rank's own part is copied at once.
  static Batch all_gather(int rank, std::span<const int> ranks, std::span<const std::byte> mine,
                          std::span<std::byte> all);

  void send(const void* data, std::size_t bytes, int peer) {
    if (bytes != 0) sends.push_back({const_cast<void*>(data), bytes, peer});
  }
  void receive(void* data, std::size_t bytes, int peer) {
    if (bytes != 0) receives.push_back({data, bytes, peer});
  }

  std::vector<MessageBatch::Message> sends;
  std::vector<MessageBatch::Message> receives;
};

/// The caller's network, for the memory of a device. It blocks the calling thread: what a failed
/// kernel has left must never reach another island, which could not know it from a result.
class Link {
 public:
  /// Collective on `island`, from which it takes the scratch where most messages lie.
  Link(Network network, const Group& island, std::size_t scratch_bytes, const Relay& relay,
       Waits& waits);

  [[nodiscard]] const Network& network() const { return network_; }
  [[nodiscard]] const RankNames& names() const noexcept { return relay_.names(); }
  [[nodiscard]] Waits& waits() const { return waits_; }
  [[nodiscard]] std::byte* scratch() const {
    return scratch_->copies()[scratch_->handle().group.rank];
  }

  /// In the order of the call's stream.
  void exchange(const backend::Call& call, const Batch& batch);

  /// At once, on host memory. The network calls `check` while it waits, or else `Relay::check`.
  void exchange_on_host(Tag tag, Timeout timeout, const Batch& batch,
                        const std::function<void()>& check = {}) {
    run(tag, timeout, batch, /*on_gpu=*/false, nullptr, check);
  }

  /// Waits for the call's stream. It throws as soon as the group fails, since the stream may then
  /// be held.
  void drain(const backend::Call& call) const;

  /// Copies to or from the host's ordinary memory, which on a GPU blocks until the stream is idle.
  void copy_now(const backend::Call& call, void* to, const void* from, std::size_t bytes) const;

  /// After a failed exchange: keeps memory of the device for ever, if the network was given it.
  void abandon_if_exposed(std::any memory) const;

  /// Lends `body` memory of the device that no other call has, and that messages may lie in.
  void with_workspace(const backend::Call& call, std::size_t bytes,
                      const std::function<void(std::byte*)>& body);

 private:
  /// Allocating can wait for the whole GPU, so memory of the usual size is kept.
  struct Pool {
    MemoryKind kind;
    std::size_t usual_bytes;
    std::vector<Memory> idle = {};
  };

  /// `call` is null if the caller has none.
  void run(Tag tag, Timeout timeout, const Batch& batch, bool on_gpu, const backend::Call* call,
           const std::function<void()>& check = {});
  [[nodiscard]] bool stages() const;
  void exchange_in_place(const backend::Call& call, const Batch& batch);
  void exchange_through_host(const backend::Call& call, const Batch& batch);
  Memory take(Pool& pool, const backend::Call& call, std::size_t bytes);
  void give_back(Pool& pool, Memory memory);

  Network network_;
  Device device_;
  std::shared_ptr<runtime::Buffer> scratch_;
  const Relay& relay_;
  Waits& waits_;
  std::mutex pools_mutex_;
  Pool staging_;
  Pool workspaces_;
};

}  // namespace symmem::islands
