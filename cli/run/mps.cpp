#include "run/mps.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "console.hpp"
#include "open_file.hpp"
#include "run/environment.hpp"
#include "run/process.hpp"

namespace symmem::cli {
namespace {

#ifdef __HIP_PLATFORM_AMD__
constexpr bool kRanksTakeTurns = false;  // Processes run side by side on an AMD GPU.
#else
constexpr bool kRanksTakeTurns = true;
#endif

constexpr const char* kControl = "nvidia-cuda-mps-control";
constexpr const char* kPipeVariable = "CUDA_MPS_PIPE_DIRECTORY";
constexpr const char* kDefaultDirectory = "/tmp/nvidia-mps";
constexpr auto kPatience = std::chrono::seconds(20);

/// A client gets 2 hardware queues unless it asks, and a kernel that waits for a peer holds up the
/// streams that share its queue. A process has 8 without MPS. A server has about 100 for each GPU,
/// and refuses the clients that come once they are gone, so a job leaves some.
constexpr unsigned kFewestQueues = 2;
constexpr unsigned kMostQueues = 8;
constexpr unsigned kQueuesForAJob = 64;

void set_unless_set(const char* name, unsigned value) {
  if (variable_or(name).empty()) ::setenv(name, std::to_string(value).c_str(), 1);
}

void point_at(const std::string& directory) {
  ::setenv(kPipeVariable, directory.c_str(), 1);
  ::setenv("CUDA_MPS_LOG_DIRECTORY", directory.c_str(), 1);
}

bool has_daemon(const std::string& directory) {
  return ::access((directory + "/control").c_str(), F_OK) == 0;
}

struct Reply {
  int code = 0;
  std::string text;

  [[nodiscard]] Support outcome() const {
    if (code == 0) return {.available = true, .reason = {}};
    return {.reason = fmt::format("{} exited with code {}{}{}", kControl, code,
                                  text.empty() ? "" : ": ", text)};
  }
};

/// Runs the control program on `directory`.
Reply control(const std::string& directory, std::span<const std::string> command,
              std::string_view input) {
  const OpenFile in(check(::memfd_create("mps-input", MFD_CLOEXEC), "memfd_create"));
  const OpenFile out(check(::memfd_create("mps-output", MFD_CLOEXEC), "memfd_create"));
  check(static_cast<int>(::pwrite(in.descriptor, input.data(), input.size(), 0)), "write");

  const pid_t child = spawn(command, [&] {
    point_at(directory);
    ::dup2(in.descriptor, STDIN_FILENO);
    ::dup2(out.descriptor, STDOUT_FILENO);
    ::dup2(out.descriptor, STDERR_FILENO);
  });
  const int code = wait_for(child, kPatience);

  std::array<char, 512> text{};
  check(static_cast<int>(::pread(out.descriptor, text.data(), text.size() - 1, 0)), "read");
  std::string_view printed(text.data());
  while (printed.ends_with('\n')) printed.remove_suffix(1);
  return {code, std::string(printed)};
}

Reply ask(const std::string& directory, std::string_view request) {
  return control(directory, std::array<std::string, 1>{kControl}, fmt::format("{}\n", request));
}

/// Whether ranks would join a daemon that runs already. A daemon that was killed leaves its files
/// in the default folder, so that one must answer.
Support find_daemon() {
  if (const std::string named = variable_or(kPipeVariable); !named.empty()) {
    if (has_daemon(named)) return {.available = true, .reason = {}};
    return {.reason = fmt::format("{} names {}, where no daemon runs", kPipeVariable, named)};
  }
  if (!can_start_mps()) return {};
  const Reply reply = ask(kDefaultDirectory, "get_default_active_thread_percentage");
  return {.available = reply.code == 0 && std::strtod(reply.text.c_str(), nullptr) > 0,
          .reason = {}};
}

}  // namespace

Support can_start_mps() {
  const std::string path = variable_or("PATH", "/usr/bin");
  for (std::size_t begin = 0; begin <= path.size();) {
    const std::size_t end = std::min(path.find(':', begin), path.size());
    const auto candidate = std::filesystem::path(path.substr(begin, end - begin)) / kControl;
    if (::access(candidate.c_str(), X_OK) == 0) return {.available = true, .reason = {}};
    begin = end + 1;
  }
  return {.reason =
              fmt::format("{} is not on PATH; it comes with NVIDIA's driver utilities", kControl)};
}

Mps::Mps(MpsMode mode, int ranks, int gpus)
    : mode_(mode == MpsMode::automatic && !kRanksTakeTurns ? MpsMode::off : mode),
      ranks_(ranks),
      gpus_(gpus),
      needed_(mode_ == MpsMode::on || (mode_ != MpsMode::off && gpus > 0 && ranks > gpus)) {
  if (!needed_ || !variable_or(kPipeVariable).empty()) return;
  directory_ = variable_or("TMPDIR", "/tmp") + "/symmem-mps-XXXXXX";
  check(::mkdtemp(directory_.data()) != nullptr ? 0 : -1, "cannot create " + directory_);
}

Support Mps::connect() const {
  Support found = find_daemon();
  if (found || directory_.empty()) return found;
  Support started = can_start_mps();
  if (started) {
    started = control(directory_, std::array<std::string, 2>{kControl, "-d"}, "").outcome();
  }
  if (started) {
    point_at(directory_);
    // The daemon has applied the list and renumbered the GPUs; a client would apply it again.
    ::unsetenv("CUDA_VISIBLE_DEVICES");
  }
  return started;
}

void Mps::start() {
  if (mode_ == MpsMode::off || (gpus_ == 0 && !needed_)) return;
  const Support connected = connect();
  in_use_ = connected.available;
  if (in_use_ || !needed_) return;
  if (mode_ == MpsMode::on)
    throw Error(ErrorCode::unsupported, fmt::format("cannot use MPS: {}", connected.reason));
  say("{} ranks share a GPU without MPS, so they will take turns and GPU calls will take "
      "milliseconds: {}",
      ranks_on_gpu_of(0), connected.reason);
}

void Mps::limit(int rank) const {
  if (!in_use_) return;
  const auto ranks = static_cast<unsigned>(ranks_on_gpu_of(rank));
  // With a share of the SMs each, one rank's waiting blocks cannot keep another's off the GPU.
  set_unless_set("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", std::max(100 / ranks, 1U));
  set_unless_set("CUDA_DEVICE_MAX_CONNECTIONS",
                 std::clamp(std::bit_floor(kQueuesForAJob / ranks), kFewestQueues, kMostQueues));
}

/// Ranks take the GPUs in turn.
int Mps::ranks_on_gpu_of(int rank) const {
  const int gpus = std::max(gpus_, 1);
  return (ranks_ / gpus) + (rank % gpus < ranks_ % gpus ? 1 : 0);
}

void Mps::stop() noexcept {
  if (directory_.empty()) return;
  try {
    if (has_daemon(directory_)) {
      const Support stopped = ask(directory_, "quit").outcome();
      if (!stopped) say("cannot stop MPS: {}", stopped.reason);
    }
  } catch (const std::exception& error) {
    say("cannot stop MPS: {}", error.what());
  }
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

}  // namespace symmem::cli
