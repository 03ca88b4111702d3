// The symmem groups that stand behind PyTorch's process groups.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include <c10/core/Device.h>

#include <symmem/group.hpp>
#include <symmem/sequencer.hpp>

#include "c10d/fork_guard.hpp"
#include "convert.hpp"

namespace c10d {
class ProcessGroup;
}

namespace symmem::pytorch::symmetric {

/// A group whose GPU calls run in the order that they were made, whichever streams they are on.
class OrderedGroup {
 public:
  /// Collective: a new group of the ranks of `parent`, whatever its back end.
  OrderedGroup(c10d::ProcessGroup& parent, c10::Device device, const GroupOptions& options);

  explicit OrderedGroup(Group group);

  /// The group that all symmetric memory of this process group and device shares. The first call is
  /// collective.
  static std::shared_ptr<OrderedGroup> of(const std::string& group_name, c10::Device device);

  [[nodiscard]] Group& group() noexcept { return group_; }
  [[nodiscard]] c10::Device device() const noexcept { return device_; }

  /// Throws the group's fault, if it has one, and in a forked child.
  void require_healthy() const;

  /// Precedes a launch on the current stream that is not `in_order`.
  void note_launch();

  /// Runs `launch(stream)` with the current stream, held back until the group's last call is done.
  template <class Launch>
  void in_order(const Launch& launch) {
    take_turn(Launcher::caller, launch);
  }

  /// The same for `launch(group, stream)`. If it rejects its arguments, peers are told rather than
  /// left waiting.
  template <class Launch>
  void collective(const Launch& launch) {
    fork_guard_.require_here();
    try {
      take_turn(Launcher::group, [&](StreamView stream) { launch(group_, stream); });
    } catch (const std::exception& error) {
      reject(error);
      throw;
    }
  }

 private:
  using Launcher = Sequencer::Launcher;

  template <class Launch>
  void take_turn(Launcher launcher, const Launch& launch) {
    const StreamView stream = current_stream(device_);
    const auto on_stream = [&] { launch(stream); };
    sequencer_.in_order(stream, launcher, std::cref(on_stream));
  }

  void reject(const std::exception& cause);

  distributed::ForkGuard fork_guard_;
  Group group_;
  c10::Device device_;
  Sequencer sequencer_{group_};
};

}  // namespace symmem::pytorch::symmetric
