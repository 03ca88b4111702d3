#include "bootstrap/launcher.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/fail.hpp"
#include "base/settings.hpp"
#include "bootstrap/launcher_claims.hpp"
#include "os/socket.hpp"

namespace symmem::bootstrap {
namespace {

bool is_plain(const Claim& claim) { return claim.launcher == &kPlainVariables; }

/// Whether a user, a script or a job operator set the variables. They may then be meant for another
/// process.
bool is_by_hand(const Claim& claim) {
  return is_plain(claim) && !environment_variable(kPlainVariables.launch);
}

/// Picks the innermost launcher's claim, unless that launcher only wraps one rank of a larger job:
/// `RANK=1 WORLD_SIZE=2 srun -n 1 program`.
const Claim& choose(std::span<const Claim> claims) {
  const auto plain = std::ranges::find_if(claims, is_plain);
  const bool wrapped = claims.front().size == 1 && plain != claims.end() && plain->size > 1;
  return wrapped ? *plain : claims.front();
}

/// Whether `other` is as likely as `chosen` to be the claim that the user meant.
bool contradicts(const Claim& other, const Claim& chosen) {
  if (other.size == 1) return false;
  const bool outer = other.depth > chosen.depth;
  // Inside another launcher's job, only a launcher that is known to be the inner one may make a
  // group of one.
  if (chosen.size == 1) return !outer || is_by_hand(chosen);
  return !outer && is_by_hand(chosen) && !other.agrees_with(chosen);
}

std::string doubt_about(const Claim& chosen, std::span<const Claim> claims) {
  for (const Claim& other : claims) {
    if (contradicts(other, chosen)) {
      return concat(chosen, " contradicts ", other, "; unset those that are not meant");
    }
  }
  if (chosen.size || (environment_variable("WORLD_SIZE") && !environment_variable("RANK"))) {
    return {};
  }
  return concat(chosen, " is set, but ", chosen.launcher->name, " does not say how many ranks ",
                "there are: set WORLD_SIZE to their number, and leave RANK unset");
}

/// Looks for a rank without a size, or a size without a rank. If each such process ran as a group
/// of one, it would get wrong results and no error.
std::string doubt_about_running_alone() {
  for (const Launcher& launcher : kLaunchers) {
    if (launcher.size == nullptr) continue;
    if (!environment_variable(launcher.size) && integer_variable(launcher.rank, 0) > 0) {
      return concat(launcher.rank, " is set, but ", launcher.size, " is not");
    }
    if (!environment_variable(launcher.rank) && integer_variable(launcher.size, 1) > 1) {
      return concat(launcher.size, " is set, but ", launcher.rank, " is not");
    }
  }
  return {};
}

/// The process at the other end of the launcher's socket. It must be an ancestor, because the
/// program may have closed that socket and reused its descriptor number.
std::optional<pid_t> owner_of_channel(const Claim& claim, os::Ancestry& ancestry) {
  const auto peer = os::peer_process(integer_variable(claim.launcher->channel, 0).value_or(-1));
  for (std::size_t generation = 1; peer && ancestry.at(generation) != nullptr; ++generation) {
    if (ancestry.at(generation)->id == peer) return peer;
  }
  return std::nullopt;
}

/// The nearest ancestor that is known to have been started without the claim's variables.
std::optional<pid_t> source_of(const Claim& claim, os::Ancestry& ancestry) {
  const os::Ancestry::Process* source = claim.depth > 0 ? ancestry.at(claim.depth) : nullptr;
  return source != nullptr && source->environment ? std::optional(source->id) : std::nullopt;
}

/// The variables that identify a job. They are sorted by name, because the ranks of one job can see
/// their claims in different orders.
class JobIdentity {
 public:
  /// Returns whether the variable is set.
  bool add(const char* name) {
    std::string value = name != nullptr ? environment_variable(name).value_or("") : "";
    value.erase(value.find_last_not_of(" \t\r\n") + 1);
    // torchrun's run id is `none` unless the user gave one.
    if (value.empty() || value == "none") return false;
    parts_[name] = value;
    return true;
  }

  /// Returns whether the claim's launcher has identified its job.
  bool add(const Claim& claim, os::Ancestry& ancestry) {
    bool identified = false;
    for (const char* name : claim.launcher->job) identified |= add(name);
    if (claim.launcher->channel == nullptr) return identified;
    std::optional<pid_t> process = owner_of_channel(claim, ancestry);
    if (!process && !identified) process = source_of(claim, ancestry);
    if (process) parts_["process"] = concat(*process);
    return identified || process;
  }

  [[nodiscard]] bool has(std::string_view name) const { return parts_.contains(name); }

  [[nodiscard]] std::string text() const {
    std::string text;
    for (const auto& [name, value] : parts_) {
      text += concat(text.empty() ? "" : " ", name, "=", value);
    }
    return text;
  }

 private:
  std::map<std::string_view, std::string> parts_;
};

std::string identify_job(const Claim& chosen, std::span<const Claim> claims,
                         os::Ancestry& ancestry) {
  JobIdentity identity;
  bool identified = false;
  for (const Claim& claim : claims) {
    // A launcher of one task may wrap each rank separately, so it does not identify the job.
    if (claim.size == 1) continue;
    identified |= identity.add(claim, ancestry) && claim.agrees_with(chosen);
  }
  if (!identified && !identity.add("MASTER_PORT")) return {};
  if (identity.has("MASTER_PORT")) identity.add("MASTER_ADDR");
  for (const char* name : kBatchVariables) identity.add(name);
  // Each of torchrun's agents counts only the restarts that its own ranks have caused.
  if (environment_variable("GROUP_WORLD_SIZE") == "1") identity.add("TORCHELASTIC_RESTART_COUNT");
  return identity.text();
}

/// Fills in the local rank, and whether the job spans machines, from any set of variables that the
/// chosen launcher set.
void locate(Launch& launch, const Claim& chosen, std::span<const Claim> claims) {
  std::optional<int> local_rank;
  std::optional<bool> spans_machines;
  for (const Claim& claim : claims) {
    if (claim.depth != chosen.depth || !claim.agrees_with(chosen)) continue;
    const std::optional<int> local_size = integer_variable(claim.launcher->local_size, 1);
    const std::optional<int> machines = integer_variable(claim.launcher->machines, 1);
    if (!local_rank) local_rank = integer_variable(claim.launcher->local_rank, 0);
    if (!spans_machines && local_size) spans_machines = *local_size < launch.size;
    if (!spans_machines && machines) spans_machines = *machines > 1;
  }
  launch.local_rank = local_rank.value_or(launch.rank);
  launch.spans_machines = spans_machines.value_or(false);
}

/// FNV-1a. A job's description can be longer than a socket's name.
std::uint64_t digest(std::string_view text) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char character : text) {
    hash = (hash ^ static_cast<unsigned char>(character)) * 0x100000001B3;
  }
  return hash;
}

}  // namespace

Launch Launch::detect() {
  os::Ancestry ancestry;
  const std::vector<Claim> claims = read_claims(ancestry);
  if (claims.empty()) return {.doubt = doubt_about_running_alone()};

  const Claim& chosen = choose(claims);
  Launch launch{.launcher = chosen.launcher->name,
                .rank = chosen.rank,
                .size = chosen.size.value_or(1),
                .job = identify_job(chosen, claims, ancestry),
                .doubt = doubt_about(chosen, claims)};
  if (launch.doubt.empty() && !chosen.size) {
    launch.size = integer_variable("WORLD_SIZE", chosen.rank + 1).value_or(1);
  }
  if (launch.doubt.empty() && launch.size == 1) launch.doubt = doubt_about_running_alone();
  locate(launch, chosen, claims);
  for (const Claim& claim : claims) {
    launch.variables += concat(launch.variables.empty() ? "" : " ", claim);
  }
  return launch;
}

void Launch::require_certain() const { require(doubt.empty(), doubt); }

std::string Launch::address() const {
  require(!job.empty(), "nothing tells this job of ", size,
          " ranks from others on the machine: set MASTER_PORT to the same number on all its ranks");
  return concat("symmem/", ::geteuid(), "/", digest(job));
}

}  // namespace symmem::bootstrap
