#include "bootstrap/launcher_claims.hpp"

#include <algorithm>

#include <symmem/text.hpp>

#include "base/concat.hpp"
#include "base/settings.hpp"

namespace symmem::bootstrap {
namespace {

std::optional<Claim> read_claim(const Launcher& launcher) {
  if (!environment_variable(launcher.rank)) return std::nullopt;
  // Without a launcher, Open MPI 4's MPI_Init starts a PMIx server for its own process.
  if (&launcher == &kPmix && environment_variable("OMPI_MCA_ess") == "singleton") {
    return std::nullopt;
  }
  const std::optional<int> size = integer_variable(launcher.size, 1);
  if (launcher.size != nullptr && !size) return std::nullopt;
  const int highest = size.value_or(std::numeric_limits<int>::max()) - 1;
  return Claim{&launcher, integer_variable(launcher.rank, 0, highest).value_or(0), size};
}

std::size_t depth_of(const Launcher& launcher, os::Ancestry& ancestry) {
  const auto had_them = [&](const os::Ancestry::Process* process) {
    const auto unchanged = [&](const char* name) {
      return name == nullptr || process->variable(name) == environment_variable(name).value_or("");
    };
    return process != nullptr && unchanged(launcher.rank) && unchanged(launcher.size) &&
           unchanged(launcher.launch);
  };
  std::size_t depth = 0;
  while (had_them(ancestry.at(depth))) ++depth;
  return depth;
}

/// The size that another claim of the same launcher gives. One launcher may set several rows of
/// variables, as `srun --mpi=pmix` does.
std::optional<int> size_beside(const Claim& claim, const std::vector<Claim>& others) {
  for (const Claim& other : others) {
    const bool together = other.depth == claim.depth && other.rank == claim.rank;
    if (together && other.launcher != &kPlainVariables && other.size) return other.size;
  }
  return std::nullopt;
}

}  // namespace

std::string to_string(const Claim& claim) {
  std::string rank = concat(claim.launcher->rank, "=", claim.rank);
  if (claim.launcher->size == nullptr || !claim.size) return rank;
  return concat(rank, " ", claim.launcher->size, "=", *claim.size);
}

std::vector<Claim> read_claims(os::Ancestry& ancestry) {
  std::vector<Claim> claims;
  for (const Launcher& launcher : kLaunchers) {
    if (std::optional<Claim> claim = read_claim(launcher)) {
      claim->depth = depth_of(launcher, ancestry);
      if (!claim->size) claim->size = size_beside(*claim, claims);
      claims.push_back(*claim);
    }
  }
  std::ranges::stable_sort(claims, {}, &Claim::depth);
  return claims;
}

std::optional<int> integer_variable(const char* name, int lowest, int highest) {
  if (name == nullptr) return std::nullopt;
  return parse_variable(name, [&](std::string_view text) {
    return static_cast<int>(parse_integer(text, lowest, highest));
  });
}

}  // namespace symmem::bootstrap
