#include "bootstrap/blame.hpp"

#include <exception>

#include <symmem/environment.hpp>

#include "base/settings.hpp"
#include "os/socket.hpp"

namespace symmem::bootstrap {

Error report_blame(const Member& member, Error error) noexcept {
  if (error.peer().value_or(member.rank) == member.rank) return error;
  try {
    const auto address = environment_variable(BlameListener::kVariable);
    if (address) os::Socket::connect(*address);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): `error` matters more.
  }
  return error;
}

}  // namespace symmem::bootstrap
