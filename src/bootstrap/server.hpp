// The handshake by which a process gets its group's control segment from rank 0.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bootstrap/control.hpp"
#include "bootstrap/member.hpp"
#include "os/descriptor.hpp"
#include "os/listener.hpp"
#include "os/socket.hpp"

namespace symmem::bootstrap {

/// Rank 0's side. It refuses a client that is not a rank of this group, and no such client can
/// delay the others.
class BootstrapServer {
 public:
  BootstrapServer(const Member& member, const std::string& address, bool shared_with_other_jobs);

  [[nodiscard]] const std::shared_ptr<Control>& control() const noexcept { return control_; }

  /// Waits up to a tick for clients, and answers those that have sent their hello. Unless the
  /// address is shared with other jobs, it throws if a client claims a wrong rank or size.
  void serve();

  [[nodiscard]] bool all_admitted() const noexcept { return admitted_ == member_.size; }

  /// Whether `rank` was admitted and has closed its socket since.
  [[nodiscard]] bool hung_up(int rank) const;

  /// The socket to each rank.
  [[nodiscard]] std::vector<os::Socket> take_links() noexcept { return std::move(links_); }

 private:
  void answer(os::Socket& client);
  [[nodiscard]] int identify(const os::Packet& hello) const;
  void admit(int rank, os::Socket client);
  void refuse(os::Socket& client, const Error& reason) const;

  const Member& member_;
  bool shared_with_other_jobs_;
  os::Descriptor file_;
  std::shared_ptr<Control> control_;
  os::Listener listener_;
  std::vector<os::Socket> clients_;  // Those whose hello has not arrived, oldest first.
  std::vector<os::Socket> links_;
  int admitted_ = 1;
};

struct ServerReply {
  std::shared_ptr<Control> control;
  os::Socket link;
};

/// Connects to rank 0, on every other rank. `check` runs during the wait, and may throw to end it.
ServerReply connect_to_server(const Member& member, const std::string& address,
                              const std::function<void()>& check);

}  // namespace symmem::bootstrap
