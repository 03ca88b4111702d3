// What a process learns from its environment, and what a launcher learns from its ranks.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include <symmem/attributes.hpp>
#include <symmem/options.hpp>

namespace symmem {

namespace os {
class Socket;
}

/// The value that each option takes if a group is made now and leaves it unset. Throws what making
/// a group would for a malformed `SYMMEM_*` variable or tuning table.
SYMMEM_API GroupOptions default_group_options();

/// How many ranks a launcher has started with this process, as `Group::from_environment` sees it.
/// Empty if there is no launcher. Throws `invalid_argument` if launchers' variables disagree.
SYMMEM_API std::optional<int> launched_size();

/// Lets a launcher tell a victim from the culprit. When one rank fails its peers fail too, and
/// often exit sooner. So the library calls this listener before the program sees an error that
/// blames another rank. Make one for each rank, and start the rank with `kVariable` set to
/// `address()`.
class SYMMEM_API BlameListener {
 public:
  static constexpr const char* kVariable = "SYMMEM_RUN_BLAME_SOCKET";

  BlameListener();

  [[nodiscard]] const std::string& address() const noexcept { return address_; }

  /// Whether the rank has blamed another since the last `poll`. It never blocks. Once the rank has
  /// exited, all its calls have arrived.
  [[nodiscard]] bool poll();

 private:
  std::string address_;
  std::shared_ptr<os::Socket> socket_;
};

}  // namespace symmem
