// When and where a process group's calls run, on one device.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "c10d/groups.hpp"
#include "c10d/operation.hpp"
#include "c10d/registry.hpp"
#include "c10d/staging.hpp"

namespace symmem::pytorch::distributed {

class Transport;

class Communicator : public Registered {
 public:
  // Collectives run in the order of these calls.

  /// Runs the collective on the caller's thread or stream. It returns a work only for a call that
  /// is recorded.
  virtual WorkHandle run(const Collective& collective, Timeout timeout) = 0;
  /// Starts the collective on a worker thread or a side stream.
  virtual WorkHandle start(Collective collective, Timeout timeout) = 0;

  /// Starts all the messages, and waits for none. They are on this communicator's device, and name
  /// its ranks. What is sent is what was there before.
  virtual WorkHandle transfer(Messages messages, Timeout timeout, const Label& label) = 0;

  /// Waits for the collectives and sends that have been started. Throws a fault that would
  /// otherwise never reach the program.
  virtual void flush(Timeout timeout) = 0;

  /// The same, and waits for open receives too if they would hold up a wait for the GPU.
  virtual void drain(Timeout timeout) { flush(timeout); }

  virtual void abort(std::string_view reason) { groups_.abort(reason); }
  [[nodiscard]] std::optional<Error> status() const { return groups_.status(); }
  [[nodiscard]] bool has_left(int rank) const { return groups_.collectives.has_left(rank); }
  [[nodiscard]] bool spans_machines() const {
    return distributed::spans_machines(groups_.collectives);
  }
  [[nodiscard]] const Groups& groups() const { return groups_; }
  [[nodiscard]] c10::Device device() const { return device_; }

  /// Those of its groups that hold GPU memory, once each.
  [[nodiscard]] std::vector<Group> gpu_groups() const {
    std::vector groups{groups_.messages};
    if (groups_.are_two()) groups.push_back(groups_.collectives);
    std::erase_if(groups, [](const Group& group) { return group.device() == Device::cpu(); });
    return groups;
  }

  void check(const at::Tensor& tensor) const { require_dense_on(device_, tensor); }

 protected:
  /// How long `settle` lets a call end by itself.
  static constexpr std::chrono::seconds kGrace{1};

  Communicator(Groups groups, c10::Device device) : groups_(std::move(groups)), device_(device) {}

  void check(const Collective& collective) const {
    if (collective.takes_sparse) return;
    for (const at::Tensor& tensor : collective.inputs) check(tensor);
    for (const at::Tensor& tensor : collective.outputs) check(tensor);
  }

  [[nodiscard]] int rank() const { return groups_.collectives.rank(); }

  // NOLINTBEGIN(readability-identifier-naming): named as private members are.
  Groups groups_;
  c10::Device device_;
  // NOLINTEND(readability-identifier-naming)
};

/// Collective. For groups whose calls block the host. `groups.messages` is on the CPU, whatever the
/// device. `transport` is null unless they span machines.
std::shared_ptr<Communicator> make_host_communicator(Groups groups, c10::Device device,
                                                     std::shared_ptr<Transport> transport);

std::shared_ptr<Communicator> make_cuda_communicator(Groups groups, c10::Device device);

}  // namespace symmem::pytorch::distributed
