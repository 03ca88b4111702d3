// The child's side of `RankProcesses`, and the messages between parent and child.
#pragma once

#include <array>
#include <span>

#include "harness/layout.hpp"
#include "harness/rank.hpp"
#include "harness/side_channel.hpp"

namespace symmem::test {

struct Job {
  const Body* body = nullptr;  // Null tells the rank to exit.
  int round = 0;
  bool fresh = false;  // Some ranks are new, so the others' groups are of no use.
};

struct Report {
  enum class Kind { done, failure, skip, no_device, dying };

  Kind kind = Kind::done;
  int line = 0;
  std::array<char, 256> file = {};
  std::array<char, 2048> text = {};
};

/// Runs a rank for each socket, numbered from `first_rank`, until all are told to exit. Each
/// reports `done` once it has started, and after each job.
[[noreturn]] void serve(const Layout& layout, SideChannel& channel, int first_rank,
                        std::span<const int> sockets);

/// Tells the parent not to wait for this process's rank.
void announce_death();

/// Sets what CUDA reads once, as it starts, unless the user has.
void prepare_cuda(const Layout& layout);

/// `prepare_cuda` calls this, if a suite has set it. It runs in the process of the ranks.
inline void (*install_driver)() = nullptr;

}  // namespace symmem::test
