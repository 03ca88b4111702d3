#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "c10d/host_messenger.hpp"
#include "c10d/host_work.hpp"

namespace symmem::pytorch::distributed {

/// A batch of host messages. It may stay open for any length of time: a peer that is late or gone
/// fails the group only if someone waits for it.
class MessageWork final : public HostWork {
 public:
  MessageWork(const Messages& messages, const Label& label,
              const std::shared_ptr<HostMessenger>& messenger, Timeout timeout);

  bool wait(std::chrono::milliseconds timeout) override;

  /// Ends a part with an error that fails the group only if the program waits for this work.
  void lose_part(const Error& loss);

  /// Call it before the receive's part ends.
  void set_source(int peer);
  int sourceRank() const override { return source_; }

 private:
  /// The open receives from one peer.
  struct Source {
    int open = 0;
    std::shared_ptr<void> wait;  ///< Set while the program waits for them.
  };

  /// A receive waits for its envelope outside symmem, whose statistics must be told.
  void count_waits(bool waiting);

  /// If the wait's own `timeout` passes, the messages stay open. If the group's does, it fails.
  bool await(std::chrono::milliseconds timeout) override;

  [[nodiscard]] bool ends_within(Timeout limit);
  [[noreturn]] void fail_group(const Error& fault) const;

  std::weak_ptr<HostMessenger> messenger_;
  Timeout timeout_;
  std::set<int> peers_;
  std::map<int, Source> sources_;
  std::atomic<int> source_ = -1;
  std::optional<Error> loss_;
};

}  // namespace symmem::pytorch::distributed
