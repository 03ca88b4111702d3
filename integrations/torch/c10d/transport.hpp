// gloo and NCCL as the network between islands.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <symmem/error.hpp>
#include <symmem/network.hpp>
#include <symmem/span.hpp>

#include "c10d/alarm.hpp"
#include "c10d/membership.hpp"

namespace symmem::pytorch::distributed {

/// Serves several groups of the same ranks, each in a lane (a range of tags). It holds nothing
/// until it is opened, so ranks that all share memory pay nothing.
class Transport {
 public:
  Transport(Membership membership, c10::Device device);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport();

  [[nodiscard]] bool takes_gpu_memory() const;

  /// Collective.
  void open(const AllGather& all_gather, Timeout timeout);

  void exchange(const MessageBatch& batch, int lane);

  // Single messages in host memory, apart from all the groups' lanes. One that fails does not cut
  // the transport. `check` throws a better reason for a failure, if it knows one.
  void send(AnySpan bytes, int peer, Timeout timeout, std::function<void()> check);
  void receive(AnySpan bytes, int peer, Timeout timeout, std::function<void()> check);

  /// Closes this rank's connections, as its exit would.
  void hang_up();

  /// Ends every exchange with this rank, here and on other machines, and tells them why.
  void cut(const Error& cause);

 private:
  void exchange_on_host(const MessageBatch& batch, int lane);
  void exchange_on_gpu(const MessageBatch& batch);
  [[nodiscard]] Error explain_break(int peer) const;

  Membership membership_;
  c10::Device device_;
  c10::intrusive_ptr<c10d::Store> store_;  ///< This transport's own keys.
  c10::intrusive_ptr<c10d::Backend> gloo_;
  c10::intrusive_ptr<c10d::Backend> nccl_;
  std::once_flag cut_;
  std::optional<Alarm> alarm_;  ///< Last, since its thread uses the rest.
};

}  // namespace symmem::pytorch::distributed
