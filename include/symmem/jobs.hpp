// What the user's jobs on this machine are doing, as `symmem top` shows it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <symmem/attributes.hpp>
#include <symmem/stream.hpp>

namespace symmem {

/// A call that has not ended. A GPU's shows only while its kernel is in a wait of a millisecond or
/// more.
struct CallStatus {
  std::string call;  ///< As fault reports word it: `all_reduce(1024 x float32, sum, one_shot)`.
  Timeout elapsed = {};
};

struct RankStatus {
  int rank = 0;
  int process = 0;
  bool stopped = false;     ///< By a signal or a debugger. The rest is then as it was at the stop.
  std::string device;       ///< `cpu`, or `cuda:0` as the process numbers it.
  std::uint64_t calls = 0;  ///< That the host has finished or queued, so no graph replays.
  std::string last_call;    ///< Empty before the first.
  std::vector<int> waiting_for;          ///< The ranks that the current calls miss.
  std::vector<CallStatus> current = {};  ///< Oldest first. Messages can run beside a collective.
  std::vector<Timeout> waited_for = {};  ///< As `Statistics::waited_for`.
};

/// The name and the description are the program's text, cut at 255 bytes.
struct GroupStatus {
  std::string id;  ///< No other group has it.
  std::string name;
  std::string description;
  int size = 0;
  std::vector<int> global_ranks;       ///< By rank.
  std::vector<RankStatus> ranks = {};  ///< In order, but for those gone or on other machines.

  /// Null if that rank is not among `ranks`.
  [[nodiscard]] const RankStatus* find(int rank) const noexcept {
    for (const RankStatus& status : ranks) {
      if (status.rank == rank) return &status;
    }
    return nullptr;
  }
};

/// Groups that are linked by the processes they share, oldest first.
struct JobStatus {
  std::vector<GroupStatus> groups;
};

/// A process whose status is damaged, or that runs another version of symmem.
struct UnreadableProcess {
  int process = 0;
  std::string reason;
};

struct MachineStatus {
  std::vector<JobStatus> jobs;
  std::vector<UnreadableProcess> unreadable;
};

/// The jobs of this process's user; or only those with a rank in `process` or in a descendant.
/// It reads shared memory, and needs nothing of the ranks: they may be stuck or stopped.
[[nodiscard]] SYMMEM_API MachineStatus read_jobs(std::optional<int> process = {});

}  // namespace symmem
