#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "c10d/abort_hooks.hpp"
#include "c10d/batches.hpp"
#include "c10d/communicator.hpp"
#include "c10d/connect.hpp"
#include "c10d/fork_guard.hpp"
#include "c10d/pool.hpp"

namespace symmem::pytorch::distributed {

/// A type of its own, so that Python can copy it, as PyTorch 2.11's `split_group` does.
struct BackendOptions final : c10d::Backend::Options {
  explicit BackendOptions(std::chrono::milliseconds limit) : Options("symmem", limit) {}

  // NOLINTNEXTLINE(modernize-use-override): older versions of PyTorch lack it.
  [[nodiscard]] c10::intrusive_ptr<Options> clone() const {
    return c10::make_intrusive<BackendOptions>(*this);
  }
};

/// The back end "symmem". It serves a process group's CPU tensors and those on one GPU.
///
/// As with NCCL, a call that is not asynchronous returns no work, unless the flight recorder needs
/// one. Newer versions of PyTorch forward their names for the collectives to these.
class Backend final : public c10d::Backend {
 public:
  using Lists = std::vector<Tensors>;
  using Splits = std::vector<std::int64_t>;

  /// Collective.
  Backend(Membership membership, std::chrono::milliseconds timeout);
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() override;

  /// A function that says whether a rank on this machine has died or left. Once this process group
  /// is gone, it says no.
  [[nodiscard]] HasLeft departures() const;

  /// The symmem groups that serve this process group so far.
  [[nodiscard]] std::vector<Group> groups() const;

  // The collectives, in backend_collectives.cpp.
  WorkHandle allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  WorkHandle allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  WorkHandle allreduce_coalesced(Tensors& tensors,
                                 const c10d::AllreduceCoalescedOptions& options) override;
  WorkHandle reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  WorkHandle reduce_scatter(Tensors& outputs, Lists& inputs,
                            const c10d::ReduceScatterOptions& options) override;
  WorkHandle _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                  const c10d::ReduceScatterOptions& options) override;
  WorkHandle reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                             const c10d::ReduceScatterOptions& options) override;
  WorkHandle broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  WorkHandle allgather(Lists& outputs, Tensors& inputs,
                       const c10d::AllgatherOptions& options) override;
  WorkHandle _allgather_base(at::Tensor& output, at::Tensor& input,
                             const c10d::AllgatherOptions& options) override;
  WorkHandle allgather_coalesced(Lists& outputs, Tensors& inputs,
                                 const c10d::AllgatherOptions& options) override;
  WorkHandle allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                             const c10d::AllgatherOptions& options) override;
  WorkHandle gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override;
  // NOLINTNEXTLINE(modernize-use-override): not all versions of PyTorch have it.
  WorkHandle gather_into_tensor(at::Tensor& output, at::Tensor& input,
                                const c10d::GatherOptions& options);
  WorkHandle scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) override;
  WorkHandle alltoall_base(at::Tensor& output, at::Tensor& input, Splits& output_splits,
                           Splits& input_splits, const c10d::AllToAllOptions& options) override;
  WorkHandle alltoall(Tensors& outputs, Tensors& inputs,
                      const c10d::AllToAllOptions& options) override;
  WorkHandle barrier(const c10d::BarrierOptions& options) override;

  // In monitored_barrier.cpp.
  void monitoredBarrier(const c10d::BarrierOptions& options, bool wait_for_all) override;

  // Messages and batches, in backend_messages.cpp.
  WorkHandle send(Tensors& tensors, int peer, int tag) override;
  WorkHandle recv(Tensors& tensors, int peer, int tag) override;
  WorkHandle recvAnysource(Tensors& tensors, int tag) override;

  bool supportsCoalescing() const override { return true; }
  void startCoalescing() override;
  WorkHandle endCoalescing() override;
  /// Ends the calling thread's batch, and carries out none of its messages.
  void drop_batch();

  // Symmetric tensors, in backend_memory.cpp.
  bool supportsTensorAlloc(c10::DeviceIndex device) override;
  /// Collective.
  at::Tensor allocateTensor(long count, at::TensorOptions options) override;

  // NOLINTBEGIN(modernize-use-override): older versions of PyTorch lack these.
  void suspend();  // This and `resume` are collective, and in backend_suspension.cpp.
  void resume();
  std::unordered_map<std::string, std::uint64_t> getMemoryStats();
  void addEphemeralTimeout(const std::chrono::milliseconds& extra);
  bool collectivesTimingEnabled() const { return timed_; }
  bool supportsAbortHooks() const { return true; }
  void registerAbortHook(std::int64_t id, AbortHooks::Hook hook);
  void unregisterAbortHook(std::int64_t id);
  // NOLINTEND(modernize-use-override)

  const std::string getBackendName() const override { return "symmem"; }
  c10::intrusive_ptr<Options> getBackendOptions() override;
  void setTimeout(std::chrono::milliseconds timeout) override { timeout_ = timeout; }
  void enableCollectivesTiming() override { timed_ = true; }
  void setSequenceNumberForGroup() override {}
  std::uint64_t getSequenceNumberForGroup() override { return collectives_; }

  void eagerConnectSingleDevice(at::Device device) override { communicator(device); }
  bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store>& store,
                                          const std::vector<int>& ranks,
                                          const c10::intrusive_ptr<Options>& options) override;

  bool supportsShrinking() const override { return true; }
  /// Collective among the ranks that stay. It needs only the store, so this group may have failed.
  c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<std::int64_t>& excluded, int flags,
                                           const c10::intrusive_ptr<Options>& options) override;

  c10d::ErrorType getError() override;
  void abort() override;
  void shutdown() override;

 private:
  using Shared = std::shared_ptr<Communicator>;

  // Keys of `communicators_`. Any other key is a peer's rank, and names the communicator of two
  // that was made for GPU messages with it before the whole group had met on the GPU.
  static constexpr int kHost = -1;
  static constexpr int kGpu = -2;

  template <class CallOptions>
  WorkHandle submit(Collective collective, const CallOptions& options) {
    return submit(std::move(collective), options.asyncOp, options.timeout);
  }
  WorkHandle submit(Collective collective, bool asynchronous, std::chrono::milliseconds timeout);
  WorkHandle post(Message::Direction direction, const Tensors& tensors, int peer, int tag);
  std::vector<WorkHandle> transfer(Messages messages);
  std::vector<WorkHandle> transfer_on_gpu(Messages messages, const Label& label);

  [[nodiscard]] Label label_of(c10d::OpType type, std::uint64_t number) const;

  /// The group's timeout, and what has been added for the time being.
  [[nodiscard]] std::chrono::milliseconds patience() const {
    return timeout_.load() + std::chrono::milliseconds(extra_ms_);
  }

  /// Null if this rank is not among `ranks`.
  c10::intrusive_ptr<c10d::Backend> subgroup(c10::intrusive_ptr<c10d::Store> store,
                                             const std::vector<int>& ranks, std::string name,
                                             std::string description,
                                             std::chrono::milliseconds timeout) const;

  void set_suspended(bool suspended);
  /// Throws a fault, and returns the first of any other errors.
  std::optional<Error> change_gpu_groups(bool suspended);

  /// The first call for a GPU is collective.
  Shared communicator(c10::Device device);
  Shared gpu_communicator(int key, c10::Device device);
  /// Null if that communicator has not been made yet.
  Shared find(int key) const;
  std::vector<Shared> communicators() const;

  ForkGuard fork_guard_;
  Membership membership_;
  std::atomic<std::chrono::milliseconds> timeout_;
  std::atomic<std::int64_t> extra_ms_ = 0;  // Until the next collective, which uses it up.
  std::atomic<std::uint64_t> collectives_ = 0;
  std::atomic<std::uint64_t> transfers_ = 0;
  std::atomic<bool> timed_ = membership_.timed;
  std::atomic<bool> suspended_ = false;
  Batches batches_;
  std::shared_ptr<AbortHooks> abort_hooks_ = std::make_shared<AbortHooks>();

  std::mutex connecting_;
  mutable std::mutex mutex_;
  std::map<int, Shared> communicators_;
  std::unique_ptr<Pool> pool_ = std::make_unique<Pool>();
};

}  // namespace symmem::pytorch::distributed
