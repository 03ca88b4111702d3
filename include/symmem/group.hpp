#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/attributes.hpp>
#include <symmem/buffer.hpp>
#include <symmem/device.hpp>
#include <symmem/error.hpp>
#include <symmem/memory.hpp>
#include <symmem/network.hpp>
#include <symmem/options.hpp>
#include <symmem/span.hpp>

namespace symmem {

namespace runtime {
class Group;
}

struct Statistics;  // In <symmem/statistics.hpp>.

/// One rank's membership of a set of ranks. Copies share it; when the last is
/// dropped and its queued work is done, the rank has left.
///
/// Host calls run in the calling thread and throw directly. CUDA calls are queued on a stream, can
/// be captured in a graph, and report faults through `synchronize`, `status` and `on_fault`.
/// The caller orders one group's collectives and set-up calls, alike on all ranks. Channels and
/// send/recv are independent of them. In a forked child every call throws `invalid_argument`, and
/// dropping the group does nothing.
class SYMMEM_API Group {
 public:
  // Set-up. It is collective, and succeeds on all ranks or fails on all.

  /// The ranks started by `symmem run`, `torchrun`, `mpirun` or `srun`, those named by `RANK`,
  /// `WORLD_SIZE` and `MASTER_PORT`, or else this process alone. Each call makes another group.
  /// While ranks are missing it polls `cancelled`, and then throws `aborted`.
  static Group from_environment(Device device, const GroupOptions& options = {},
                                const std::function<bool()>& cancelled = {});

  /// The processes or threads on this machine that give the same `job`, which is any text that no
  /// others use meanwhile. While ranks are missing it polls `cancelled`, and then throws `aborted`.
  static Group from_job(Device device, int rank, int size, std::string_view job,
                        const GroupOptions& options = {},
                        const std::function<bool()>& cancelled = {});

  /// Ranks that can all share memory. On a fabric across machines the group keeps `all_gather` for
  /// its later set-up calls.
  static Group from_all_gather(Device device, int rank, int size, AllGather all_gather,
                               const GroupOptions& options = {});

  /// Ranks anywhere. Those that can share memory form islands, which `network` joins. With several
  /// islands, calls that cross the network block the host, and reductions fold island by island.
  static Group from_network(Device device, Network network, const GroupOptions& options = {});

  /// All the ranks of a group at once, one for each entry of `devices`. Give each to a thread.
  static std::vector<Group> for_threads(std::span<const Device> devices,
                                        const GroupOptions& options = {});

  /// The ranks that pass the same `color`, ordered by `key` and then by rank.
  [[nodiscard]] Group split(int color, int key);

  /// Zero-filled symmetric memory.
  [[nodiscard]] Buffer allocate(std::size_t bytes, const BufferOptions& options = {});

  /// Makes memory that each rank already has symmetric: any range of a shareable allocation, or on
  /// CUDA of a VMM or `cudaMalloc` allocation. Repeating a rendezvous reuses its mapping,
  /// and gives the same buffer if every rank still holds it.
  [[nodiscard]] Buffer rendezvous(void* data, std::size_t bytes, const BufferOptions& options = {});

  /// Waits for the GPU, and gives back the memory of the group and its routers. Buffers, routes,
  /// signals and messages lose nothing. No other thread may be in a call of the group's.
  ///
  /// Until `resume`, collectives, signals, transfers and set-up throw `invalid_argument`, and
  /// replaying a graph of them fails the group. Under legacy IPC it throws `unsupported`.
  void suspend();

  /// Takes that memory again at the same addresses, so captured graphs stay valid. If a rank has
  /// too little, the group stays suspended on all, and the call can be repeated.
  void resume();

  /// It is local, and any thread may ask.
  [[nodiscard]] MemoryUsage memory_usage() const;

  [[nodiscard]] int rank() const noexcept;
  [[nodiscard]] int size() const noexcept;
  [[nodiscard]] Device device() const noexcept;
  [[nodiscard]] const std::string& name() const noexcept;
  [[nodiscard]] const std::string& description() const noexcept;

  /// Each rank's number in the whole job, as `GroupOptions::global_ranks` describes.
  [[nodiscard]] std::vector<int> global_ranks() const;

  /// The ranks that share memory with this one, in order: all, unless a network joins several
  /// islands. Views, signals, `put` and `get` reach only these.
  [[nodiscard]] std::vector<int> island() const;

  // Collectives. They take symmetric or ordinary memory, and return the algorithm that runs.
  // A call is in place when its operands coincide, or the smaller is this rank's part of the
  // larger.

  Algorithm all_reduce(AnyConstSpan input, AnySpan output, const ReduceOptions& options = {});

  /// `output` is ignored except on `root`.
  Algorithm reduce(AnyConstSpan input, AnySpan output, int root, const ReduceOptions& options = {});
  Algorithm reduce_scatter(AnyConstSpan input, AnySpan output,
                           const ReduceScatterOptions& options = {});
  Algorithm all_reduce_rms_norm(const RmsNormOperands& operands,
                                const RmsNormOptions& options = {});

  Algorithm all_gather(AnyConstSpan input, AnySpan output, const AllGatherOptions& options = {});
  Algorithm broadcast(AnySpan data, int root, const CopyOptions& options = {});

  /// `output` is ignored except on `root`.
  Algorithm gather(AnyConstSpan input, AnySpan output, int root, const CopyOptions& options = {});

  /// `input` is ignored except on `root`.
  Algorithm scatter(AnyConstSpan input, AnySpan output, int root, const CopyOptions& options = {});
  Algorithm all_to_all(AnyConstSpan input, AnySpan output, const CopyOptions& options = {});

  /// Pieces lie back to back in rank order, in both operands, which must not overlap. Counts that
  /// overrun either one fail the group with `invalid_argument`.
  Algorithm all_to_all_uneven(AnyConstSpan input, AnySpan output, const DeviceCounts& counts,
                              const CopyOptions& options = {});

  /// The same with counts that the host knows (all-to-allv). A count that differs between its
  /// sender and its receiver fails the group with `mismatch`.
  Algorithm all_to_all_uneven(AnyConstSpan input, AnySpan output, const HostCounts& counts,
                              const CopyOptions& options = {});

  /// What any rank wrote before the barrier, every rank can read after it.
  void barrier(const BarrierOptions& options = {});

  /// The kernels that this group has for a call, which is named as its method is: `all_reduce`,
  /// `barrier`, `send_recv`. The list is the same on all ranks, and empty if `GroupOptions::calls`
  /// leaves the call out. `multicast` also needs a multicast mapping of operands or staging.
  [[nodiscard]] std::vector<KernelInfo> kernels(std::string_view collective) const;

  /// The kernel of the last collective that this rank queued; empty before the first. The text is
  /// valid until the process ends.
  [[nodiscard]] std::string_view last_kernel() const noexcept;

  /// This rank's calls so far, graph replays included, and how long it has waited for each rank.
  /// It does not wait for queued work.
  [[nodiscard]] Statistics statistics() const;

  // Between two ranks.

  /// Counts one signal, with release order. It never blocks.
  void put_signal(int peer, const SignalOptions& options = {});

  /// Takes one of `peer`'s signals, with acquire order.
  void wait_signal(int peer, const SignalOptions& options = {});

  /// Messages between two ranks match in order, and must agree in count and type. A send may wait
  /// for its receive.
  void send(AnyConstSpan data, int peer, const CallOptions& options = {});
  void recv(AnySpan data, int peer, const CallOptions& options = {});

  /// Makes progress on all the messages together, so their order cannot deadlock.
  void send_recv(std::span<const Send> sends, std::span<const Recv> receives,
                 const CallOptions& options = {});

  /// Copies `source` to `peer`. `destination` names the place by this rank's copy of the buffer.
  void put(AnyConstSpan source, AnySpan destination, int peer, const PutOptions& options = {});

  /// Copies from `peer`. `source` names the place by this rank's copy of the buffer.
  void get(AnyConstSpan source, AnySpan destination, int peer, const GetOptions& options = {});

  // Faults. The first one fails the group on every rank, for good.

  /// Waits for the stream, then throws if the group has failed.
  void synchronize(StreamView stream = {});

  /// The fault, if there is one. Never blocks.
  [[nodiscard]] std::optional<Error> status() const;

  /// Whether a rank has died or left, for waits of your own. If so, all that it stored is visible.
  /// It does not fail the group. Of a rank on another machine it is never true.
  [[nodiscard]] bool has_left(int rank) const;

  /// Fails the group, from any thread. Waits in progress end with `aborted`.
  void abort(std::string_view reason = {});

  /// Runs `callback` once, on a thread of symmem's, when the group fails or if it already has.
  /// Held work runs once it returns, so it must call `status` before it waits with CUDA's calls.
  /// It may shrink or drop the group. Dropping the group elsewhere waits for it, or cancels it.
  void on_fault(std::function<void(const Error&)> callback);

  /// After a fault: a new group of the ranks that call this too, in their old order. It does not
  /// wait for ranks that are gone, and only briefly for those that a timeout names as absent.
  /// A minority of the living ranks leaves nobody out: at the deadline it throws `timeout`.
  [[nodiscard]] Group shrink();

 private:
  friend class runtime::Group;
  explicit Group(std::shared_ptr<runtime::Group> group);

  std::shared_ptr<runtime::Group> group_;
};

}  // namespace symmem
