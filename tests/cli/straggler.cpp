// A job of four ranks with a planted fault, for `symmem top` and the trace to find.
//
//     straggler DEVICE PLOT ROUNDS FOLDER [NAME]
//
// Rank 3 is 5 ms late in every round. The plots `late`, `graph`, `killed`, `allocate` and `exit`
// use one group; `grid`, `absent` and `deadlock` use the rows and columns of a 2 x 2 grid. It makes
// FOLDER/running once it is under way, and ends after ROUNDS or when FOLDER/stop appears.
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include <symmem/symmem.hpp>

#include "bench/cuda.hpp"

#ifdef SYMMEM_TEST_CUDA
#include <cuda_runtime_api.h>
#endif

namespace {

using namespace symmem;
using namespace std::chrono_literals;

constexpr int kCulprit = 3;

void be_late(void* /*unused*/ = nullptr) { std::this_thread::sleep_for(5ms); }

/// On a GPU only the stream is late: the host queues its calls in time.
void queue_delay([[maybe_unused]] const Stream& stream, [[maybe_unused]] Device device) {
#ifdef SYMMEM_TEST_CUDA
  if (device.kind() == DeviceKind::cuda) {
    if (cudaLaunchHostFunc(stream.native(), be_late, nullptr) != cudaSuccess) std::abort();
    return;
  }
#endif
  be_late();
}

void wait_for_file(const std::filesystem::path& path) {
  for (int naps = 0; naps < 6000 && !exists(path); ++naps) std::this_thread::sleep_for(20ms);
}

/// Comes after the first rounds.
void go_wrong(const std::string& plot, const std::filesystem::path& folder, Group& world,
              std::vector<Group>& groups) {
  if (world.rank() == kCulprit) {
    std::ofstream(folder / "running") << ::getpid();
    if (plot == "killed") std::raise(SIGKILL);
    if (plot == "absent" || plot == "allocate") wait_for_file(folder / "stop");
  }
  if (plot == "allocate") (void)world.allocate(64);
  // Ranks 0 and 3 call their groups in the other order.
  if (plot == "deadlock" && world.rank() % 3 == 0) std::swap(groups[0], groups[1]);
}

void run(Device device, const std::string& plot, int rounds, const std::filesystem::path& folder,
         const std::string& name) {
  Group world =
      Group::from_environment(device, {.timeout = 2min, .name = name, .description = name});
  const int rank = world.rank();
  // In a grid, rank 0 shares no group with the culprit.
  const bool grid = plot == "grid" || plot == "absent" || plot == "deadlock";
  std::vector<Group> groups;
  if (grid) groups = {world.split(rank / 2, 0), world.split(10 + rank % 2, 0)};
  if (!grid) groups = {world};
  const Buffer buffer = world.allocate(8192);
  const Span<float> data = buffer.local<float>();
  Stream stream = device.create_stream();

  std::function<void()> round = [&] {
    if (rank == kCulprit) queue_delay(stream, device);
    for (Group& group : groups) group.all_reduce(data, data, {.stream = stream});
  };
  if (plot == "graph") round = cli::capture(stream, round);

  // The ranks agree when to stop, in a group of their own.
  Group hosts = Group::from_environment(Device::cpu(), {.timeout = 2min, .name = "hosts"});
  for (int done = 0, stop = 0; done < rounds && stop == 0; done += 10) {
    if (done == 10) go_wrong(plot, folder, world, groups);
    for (int i = 0; i < 10; ++i) round();
    world.synchronize(stream);
    stop = exists(folder / "stop") ? 1 : 0;
    hosts.all_reduce(std::span(&stop, 1), std::span(&stop, 1));
  }
  if (plot == "exit") std::exit(0);  // With its groups alive.
}

}  // namespace

// An error is not caught, so that no exit handler runs after a fault.
int main(int count, char** arguments) {
  if (count < 5) return 2;
  run(Device::parse(arguments[1]), arguments[2], std::stoi(arguments[3]), arguments[4],
      count > 5 ? arguments[5] : "world");
}
