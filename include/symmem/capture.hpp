// Ordinary memory used in place by CUDA graphs.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include <symmem/attributes.hpp>
#include <symmem/group.hpp>

namespace symmem {

/// What became of this rank's ordinary operands in the bulk kernels that a scope captured.
struct CaptureReport {
  std::size_t shared = 0;  ///< Peers use these in place, as they do symmetric memory.
  std::size_t staged = 0;  ///< These go through staging, as they do outside a scope.
  std::string reason;      ///< Why the first of those does.
};

/// Goes around graph captures, so that their collectives use ordinary memory in place. It notes the
/// operands of the group's captured calls, and `end` maps them into the peers. Results are the same
/// either way. On the host, and in a group of several islands, it does nothing.
///
///     CaptureScope scope(group);
///     ...  // Capture any number of graphs, with the same calls on all ranks.
///     scope.end();
///
/// An operand must stay mapped for as long as its graph may be replayed. The peers' mappings last
/// until their own graphs are destroyed, or the group is.
class SYMMEM_API CaptureScope {
 public:
  /// Local. One thread's scopes may nest, and then only the last to end does anything.
  explicit CaptureScope(Group group);
  CaptureScope(CaptureScope&& other) noexcept;
  CaptureScope& operator=(CaptureScope&&) = delete;

  /// Without `end`, as after an exception, the graphs stay staged and the peers' `end` throws
  /// `aborted`. If the peers do not leave their scopes within five seconds, the group fails.
  ~CaptureScope();

  /// Local. Promises that virtual memory (`cuMemMap`) within this range stays mapped as it is, for
  /// as long as a graph of this scope may use it. Other virtual memory of the program's is staged,
  /// since peers could not tell if it were mapped anew.
  void add_heap(const void* data, std::size_t bytes);

  /// A set-up call, so it is collective. It waits for the device, since a replay may be queued, and
  /// so no capture may be under way there, but other threads may replay the graphs. If it
  /// throws, they may stay staged, or the group has failed.
  CaptureReport end();

 private:
  std::optional<Group> group_;  // Empty once the scope has ended.
};

}  // namespace symmem
