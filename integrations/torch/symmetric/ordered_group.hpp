// The symmem groups that stand behind PyTorch's process groups.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <c10/core/Device.h>

#include <symmem/group.hpp>

#include "c10d/fork_guard.hpp"
#include "c10d/sequence.hpp"
#include "symmetric/waiver.hpp"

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
    take_turn(Launcher::adapter, launch);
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
  struct Turn {
    c10::Stream stream;
    StreamView native;
    distributed::Capture capture;
  };

  /// Who launches a call's kernel. symmem tracks the end of its own kernels, so they need no event.
  enum class Launcher : bool { adapter, group };

  template <class Launch>
  void take_turn(Launcher launcher, const Launch& launch) {
    if (!device_.is_cuda()) {
      launch(StreamView());
      return;
    }
    const std::scoped_lock lock(calling_);
    const Turn turn = begin_turn();
    launch(turn.native);
    end_turn(turn, launcher);
  }

  Turn begin_turn();
  void end_turn(const Turn& turn, Launcher launcher);
  distributed::Sequence& sequence_of(const Turn& turn) {
    return turn.capture != 0 ? captured_ : eager_;
  }
  void reject(const std::exception& cause);

  distributed::ForkGuard fork_guard_;
  Group group_;
  c10::Device device_;
  std::shared_ptr<Waiver> waiver_ = std::make_shared<Waiver>(group_);

  std::mutex calling_;
  // Two sequences, so that a capture between two eager calls does not undo their order.
  distributed::Sequence eager_;
  distributed::Sequence captured_;
  std::optional<c10::Stream> group_stream_;  // Of the last eager call, if the group queued it.
};

}  // namespace symmem::pytorch::symmetric
