// A substitute for CUDA or HIP: machines, processes and GPUs, all inside this process.
//
// It holds callers to the vendor's rules, and a breach fails the test. Memory is real and
// so are its aliases, so tests read and write GPU addresses directly. Of the kernels, only the
// device layer's, the probes of links and `copy_rows` do anything.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend/gpu/driver/driver.hpp"

#ifdef __HIP_PLATFORM_AMD__
#include "driver/substitute/amd/names.hpp"
#endif

namespace symmem::substitute {

inline constexpr bool kHip = gpu::kApi == "HIP";

/// Where the GPUs' links lead. xGMI has no switches, so there they stand for a mesh of all GPUs.
enum class Wiring {
  switches,
  hidden_switches,  // As a virtual machine sees its host's: without a type or an address.
  mesh,             // From each of GPUs 0 to 3 to the other three.
  bridges,          // Between GPUs 0 and 1, 2 and 3, and so on.
  down,             // The GPUs have links, and none is up.
  none,
};

/// Stands for a GPU's number in `Hardware::drops_stores`.
inline constexpr int kHost = -1;

struct Hardware {
  std::size_t granularity = 64 << 10;
  std::size_t multicast_granularity = 64 << 10;
  std::size_t memory_bytes = std::size_t{1} << 32;  // Of each GPU.
  int multicast_slots = 128;
  int mps_share = 0;  // The SMs of an MPS client; 0 without MPS.
  bool virtual_memory = true;
  bool multicast = false;
  bool fabric_permitted = false;  // The device attribute says yes regardless.
  bool peer_access = true;
  bool rdma = true;
  bool switch_drops_an_addend = false;
  bool nvml = true;
  Wiring wiring = Wiring::switches;
  /// Whether one GPU's kernels silently lose a store at this offset in a probe of another's memory.
  bool (*drops_stores)(int from, int to, std::size_t offset) = nullptr;

  // HIP's alone.
  std::string_view rocm = {};  // `7.0`. Unless set, it is the variable SUBSTITUTE_ROCM, or 7.1.
  int wave_lanes = 64;
  int clock_kilohertz = 100'000;
};

struct ProcessPlan {
  std::vector<int> gpus;  // What it sees as ordinals 0, 1, ...; GPUs are numbered across machines.
  int machine = 0;
  int cluster = 0;  // Fabric handles reach the machines that have the same cluster and clique.
  int clique = 0;
};

/// What the compiler fixed about a kernel.
struct KernelCode {
  std::vector<std::size_t> parameters = {8};  // The size of each.
  int architecture = 90;
  int max_threads = 1024;
  int static_shared_bytes = 0;
};

struct Launch {
  const void* kernel = nullptr;  // Its symbol or its `CUkernel`.
  int blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  bool remote = false;  // Its memory synchronisation domain.
  int priority = 0;     // Its stream's.

  friend bool operator==(const Launch&, const Launch&) = default;
};

/// The shared memory that a block may have if its kernel opts in, as on an H100.
inline constexpr int kMaxSharedBytes = 227 << 10;

/// What fresh memory holds.
inline constexpr std::byte kPoison{0xA5};

/// Forgets everything, and starts over.
void reset(const Hardware& hardware, const std::vector<ProcessPlan>& processes);

/// A `gpu::Driver::Lookup`. It also has `cuStreamBeginCapture`, `cuStreamEndCapture` and
/// `cuGraphDestroy`.
void* lookup(const char* name);

/// Tests name calls and errors as CUDA does. This gives the name in the vendor's messages.
std::string spelling(std::string_view name);

/// As an error's message names a call that has failed.
inline std::string failure_of(std::string_view call,
                              std::string_view error = "CUDA_ERROR_UNKNOWN") {
  return spelling(call) + ": " + spelling(error);
}

/// The process that this thread belongs to, unless its current context says so.
void enter_process(int process);

Launch last_launch();

/// Asked before every call. Unless it answers `CUDA_SUCCESS`, the call fails and does nothing.
using Saboteur = std::function<CUresult(std::string_view call, int process)>;
void sabotage(Saboteur saboteur);

/// Puts a kernel on the stream that spins until the result is dropped.
[[nodiscard]] std::shared_ptr<void> spin(CUstream stream);

/// Whether this process's address leads to memory that bypasses the GPU's caches.
bool is_uncached(const void* address);

/// How many times a call has been made.
int calls(const std::string& name);

/// How many there are of each kind of resource, leaving out kinds of which there are none.
using ObjectCounts = std::map<std::string, int>;
ObjectCounts count_objects();

}  // namespace symmem::substitute
