// Ranks on the substitute driver. They are threads here, whatever process they pretend to be in.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <symmem/group.hpp>

#include "backend/gpu/driver/gpu.hpp"
#include "backend/window.hpp"
#include "driver/substitute/world.hpp"
#include "harness/errors.hpp"

namespace symmem::test {

constexpr std::size_t kBytes = 100'000;  ///< The size of most tests' windows.

struct Place {
  int process;
  int ordinal;
};

struct Topology {
  std::vector<substitute::ProcessPlan> processes;
  std::vector<Place> ranks;
};

/// A process and a GPU for each rank. All processes see all GPUs.
Topology process_per_gpu(int ranks);
Topology processes_on_one_gpu(int ranks);
Topology threads_on_gpus(const std::vector<int>& ordinals);

/// A process and a GPU for each rank, which sees only that GPU. The ranks fill the machines in
/// turn.
Topology isolated_gpus(int ranks, int machines = 1);

struct Member {
  int rank;
  int size;
  gpu::Gpu& gpu;
  bootstrap::Team& team;

  /// Collective. It maps device memory, whatever the links are.
  [[nodiscard]] std::unique_ptr<backend::Mapper> make_mapper(const Settings& settings = {}) const;

  /// Collective, on one machine. The substitute's collectives do nothing, and so fail a self-test.
  [[nodiscard]] Group make_group(PeerAccess access = PeerAccess::on,
                                 std::optional<bool> self_test = false) const;

  void meet() const {
    team.agree("meet", [] {});
  }

  /// Waits for what this process has dropped to be released.
  void flush() const { gpu.process().reaper().flush(std::chrono::seconds(5)); }

  /// Collective. Each rank sees, through the window, what every rank stores in its own copy.
  void expect_shared(const backend::Window& window, std::size_t bytes) const;

  /// Collective. Allocates a window, and maps ranges of shareable and of ordinary memory.
  void share_in_every_way(const Settings& settings, bool flat) const;
};

/// When it ends, it is a failure if the driver still holds anything or a descriptor is left open.
class Cluster {
 public:
  explicit Cluster(Topology topology, const substitute::Hardware& hardware = {});
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  /// Runs `body` on every rank. An exception is a failure.
  void run(const std::function<void(Member&)>& body);

  /// For tests of one rank, in the test's own thread.
  [[nodiscard]] gpu::Gpu& gpu(int rank = 0) const;

  /// What the driver still holds once pending releases have run, without what a context keeps for
  /// its whole life.
  [[nodiscard]] substitute::ObjectCounts resources() const;

  /// For tests in which releases fail.
  void allow_leaks() { leaks_allowed_ = true; }

 private:
  Topology topology_;
  int descriptors_before_;
  bool leaks_allowed_ = false;
  std::vector<std::unique_ptr<gpu::Process>> processes_;
};

bool is_all(const std::byte* data, std::size_t bytes, std::byte value);

}  // namespace symmem::test

#define SKIP_UNDER_HIP(reason) \
  if (::symmem::substitute::kHip) GTEST_SKIP() << (reason)
