#include "backend/gpu/driver/link_proof.hpp"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include "backend/gpu/driver/mapping.hpp"
#include "backend/gpu/driver/probe.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "os/running_clock.hpp"

namespace symmem::gpu {
namespace {

constexpr Timeout kProbeDeadline = std::chrono::seconds(10);

/// Collective. What `step` returns on the lowest rank where that is a failure.
LinkFailure first_failure(bootstrap::Team& team, std::string_view phase,
                          const std::function<LinkFailure()>& step) {
  const auto failures = team.gather(phase, [&] {
    const std::string text = step().value_or("").substr(0, bootstrap::Payload::kMaxBytes);
    const auto* first = reinterpret_cast<const std::byte*>(text.data());
    return bootstrap::Payload{{first, first + text.size()}, nullptr};
  });
  for (const auto& [text, descriptor] : failures) {
    if (!text.empty()) return printable({reinterpret_cast<const char*>(text.data()), text.size()});
  }
  return std::nullopt;
}

/// One rank's part in passing probes through a window of zeroed memory.
class Prover {
 public:
  Prover(Gpu& gpu, bootstrap::Team& team, const Settings& settings, backend::Window window)
      : gpu_(gpu),
        team_(team),
        deadline_(std::chrono::ceil<std::chrono::nanoseconds>(
            std::min(settings.timeout, kProbeDeadline))),
        window_(std::move(window)) {}

  /// Collective.
  LinkFailure prove() {
    team_.agree("send probes", [&] { run(send_probes_kernel()); });
    return first_failure(team_, "check probes", [&] { return check(); });
  }

 private:
  LinkFailure check() {
    page_ = gpu_.pinned_page();
    run(check_probes_kernel(), static_cast<ProbeArrivals*>(gpu_.device_address(page_.get())));
    for (int sender = 0; sender < team_.size(); ++sender) {
      const auto [packets, vectors] = static_cast<const ProbeArrivals*>(page_.get())[sender];
      if (sender == team_.rank() || (packets == kProbeThreads && vectors == kProbeThreads))
        continue;
      return concat("the stores of rank ", sender, " do not reach rank ", team_.rank(), " (GPU ",
                    gpu_.properties().pci_address, "): ", packets, " of ", kProbeThreads,
                    " packets and ", vectors * sizeof(ProbeVector), " of ", sizeof(Probe::block),
                    " bytes of a block arrived");
    }
    return std::nullopt;
  }

  void run(const void* kernel, ProbeArrivals* arrivals = nullptr) {
    ProbeJob job{{}, team_.rank(), arrivals};
    std::ranges::transform(window_.peers, job.probes,
                           [](std::byte* copy) { return reinterpret_cast<Probe*>(copy); });
    try {
      gpu_.launch(gpu_.load(kernel), {team_.size(), kProbeThreads}, &job, gpu_.private_stream());
      await_kernel();
    } catch (const Error&) {  // The kernel may still run.
      gpu_.retire(std::move(window_.owner));
      gpu_.retire(std::move(page_));
      throw;
    }
  }

  /// A kernel that never ends blocks this GPU's set-up on any transport, so that is an error.
  void await_kernel() {
    const auto stream = gpu_.borrow_stream(gpu_.private_stream());
    const auto start = os::RunningClock::now();
    while (!stream->query()) {
      if (os::RunningClock::now() - start > deadline_) {
        fail(ErrorCode::timeout, "the kernel that probes the links of rank ", team_.rank(),
             " (GPU ", gpu_.properties().pci_address, ") did not end in ",
             describe_duration(deadline_));
      }
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }

  Gpu& gpu_;
  bootstrap::Team& team_;
  std::chrono::nanoseconds deadline_;
  backend::Window window_;
  std::shared_ptr<void> page_;
};

}  // namespace

LinkFailure prove_peer_access(Gpu& gpu, bootstrap::Team& team, const SharingMode& mode,
                              const Settings& settings) {
  const std::size_t bytes = team.size() * sizeof(Probe);
  const auto mapping = std::make_shared<Mapping>(gpu);
  auto exports = team.gather("allocate GPU memory", [&] {
    const auto scope = gpu.enter();
    return create_and_export(gpu, mode, bytes, mode.granularity, Contents::flags, *mapping);
  });
  LinkFailure unmapped = first_failure(team, "map GPU memory", [&]() -> LinkFailure {
    const auto scope = gpu.enter();
    try {
      map_allocations(gpu, mode, team.rank(), std::exchange(exports, {}), *mapping);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::out_of_memory) throw;
      return concat("mapping failed on rank ", team.rank(), " (GPU ", gpu.properties().pci_address,
                    "): ", error.what());
    }
    gpu.zero_now(mapping->addresses[team.rank()], bytes);
    return std::nullopt;
  });
  if (unmapped) return unmapped;

  backend::Window window;
  window.peers = mapping->addresses;
  window.owner = mapping;
  return Prover(gpu, team, settings, std::move(window)).prove();
}

LinkFailure prove_host_memory(Gpu& gpu, bootstrap::Team& team, const Settings& settings) {
  return Prover(gpu, team, settings, gpu.share_host_memory(team, team.size() * sizeof(Probe)))
      .prove();
}

}  // namespace symmem::gpu
