// Preloaded, this gives host ranks the faults that STAND_IN_FAULTS names. Besides those, `get`
// always crashes, `put_signal` hangs, and the fused norm differs between ranks.

#include <dlfcn.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/group.hpp>
#include <symmem/tuning.hpp>

namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

bool has_fault(std::string_view name) {
  return variable("STAND_IN_FAULTS").find(name) != std::string::npos;
}

/// The library's definition of the function that calls this.
template <class Result, class... Arguments>
[[gnu::noinline]] auto original() {
  Dl_info caller{};
  ::dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Result (*)(Arguments...)>(::dlsym(RTLD_NEXT, caller.dli_sname));
}

[[noreturn]] void hang() {
  ::sleep(100);
  std::abort();
}

}  // namespace

namespace symmem {

Topology topology_of(const Group& /*group*/) {
  return has_fault("fallback") ? Topology::host_memory : Topology::host;
}

std::string topology_reason(const Group& /*group*/) {
  return has_fault("fallback") ? "the stores of rank 0 do not reach rank 1" : "";
}

std::vector<Group> Group::for_threads(std::span<const Device> devices,
                                      const GroupOptions& options) {
  static int groups = 0;
  if (++groups == 2 && has_fault("second-group-crashes")) std::raise(SIGKILL);
  if (has_fault("set-up-hangs")) hang();
  return original<std::vector<Group>, std::span<const Device>, const GroupOptions&>()(devices,
                                                                                      options);
}

void Group::put(AnyConstSpan source, AnySpan destination, int peer, const PutOptions& options) {
  if (has_fault("short-put") && rank() == 1 && source.count > 1000)
    destination.count = --source.count;
  original<void, Group*, AnyConstSpan, AnySpan, int, const PutOptions&>()(this, source, destination,
                                                                          peer, options);
}

// NOLINTNEXTLINE(readability-make-member-function-const): the library declares it.
void Group::get(AnyConstSpan /*source*/, AnySpan /*destination*/, int /*peer*/,
                const GetOptions& /*options*/) {
  if (rank() != 1) return;
  std::fputs(variable("STAND_IN_LAST_WORDS").c_str(), stderr);
  std::raise(SIGKILL);
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): likewise.
void Group::put_signal(int /*peer*/, const SignalOptions& /*options*/) { hang(); }

/// On rank 1 an fp32 output is a unit in the last place off, which the reference allows.
Algorithm Group::all_reduce_rms_norm(const RmsNormOperands& operands,
                                     const RmsNormOptions& options) {
  const auto algorithm =
      original<Algorithm, Group*, const RmsNormOperands&, const RmsNormOptions&>()(this, operands,
                                                                                   options);
  if (rank() == 1 && operands.output.type == DataType::float32 && operands.output.count != 0)
    *static_cast<std::byte*>(operands.output.data) ^= std::byte{1};
  return algorithm;
}

}  // namespace symmem
