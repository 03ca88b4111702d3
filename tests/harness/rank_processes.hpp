#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "harness/layout.hpp"
#include "harness/rank.hpp"
#include "harness/side_channel.hpp"
#include "harness/worker.hpp"
#include "os/descriptor.hpp"

namespace symmem::test {

/// Ranks in child processes that run one body after another, because starting CUDA takes a second.
/// Their failures become failures of the current test, and the next body then gets new processes.
///
/// The children are forked, so this process must not have used CUDA.
class RankProcesses {
 public:
  explicit RankProcesses(const Layout& layout);
  RankProcesses(const RankProcesses&) = delete;
  RankProcesses& operator=(const RankProcesses&) = delete;
  ~RankProcesses();

  /// Starts the ranks that are not running. If the machine has no such device, returns why.
  std::optional<std::string> start();

  /// Runs `body` on every rank. The ranks find it by its address, so it must exist before they are
  /// forked.
  void run(const Body& body, int round = 0);

  /// Ends the processes. It is a failure unless they exit cleanly.
  void stop();

 private:
  struct Member {
    pid_t process = 0;
    os::Descriptor socket;
    bool busy = false;
    bool dying = false;
  };

  void spawn(int first_rank, int count);
  void await_reports();
  void take_report(int rank);
  void fail(int rank, const std::string& text, const char* file = nullptr, int line = -1);
  void reap(int rank);

  Layout layout_;
  SideChannel channel_;
  std::vector<Member> members_;
  std::optional<std::string> skip_reason_;
  int failures_ = 0;
  bool fresh_ = false;
};

}  // namespace symmem::test
