// What the substitute's calls share. They run one at a time, under `state_mutex`.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <list>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "driver/substitute/model.hpp"
#include "os/descriptor.hpp"

// NOLINTBEGIN(readability-identifier-naming): cuda.h leaves these to the driver.
struct CUuserObject_st {
  void* pointer = nullptr;
  CUhostFn destroy = nullptr;
  unsigned references = 0;
};

struct CUgraph_st {
  cuuint64_t capture = 0;
  std::vector<CUuserObject> objects;
};

struct CUstream_st {
  CUcontext context = nullptr;
  unsigned long long id = 0;
  bool blocking = false;
  int priority = 0;
  bool destroyed = false;
  std::optional<std::thread::id> capturer;  // Captures are in global mode.
  CUgraph graph = nullptr;                  // Of the latest capture.
  std::deque<std::function<bool()>> work;   // Each says whether it is done.
};

struct CUctx_st {
  int process = 0;
  int gpu = 0;
  bool retained = false;
  bool destroyed = false;
  unsigned long long id = 0;
  enum class Kind { primary, green, created } kind = Kind::primary;
  CUstream legacy_stream = nullptr;
  std::set<int> peers;
};

struct CUevent_st {
  CUcontext context = nullptr;
  bool timed = false;
  bool destroyed = false;
  std::uint64_t recorded = 0;
  std::uint64_t reached = 0;
  std::chrono::steady_clock::time_point time;
};

struct CUkern_st {
  symmem::substitute::KernelCode code;
};

struct CUfunc_st {
  CUcontext context = nullptr;
  const void* symbol = nullptr;  // Or the `CUkernel`.
  symmem::substitute::KernelCode code;
  int max_dynamic_shared_bytes = 0;
  bool loaded = false;
};
// NOLINTEND(readability-identifier-naming)

namespace symmem::substitute {

/// The PCI bus of GPU 0. The others follow.
inline constexpr unsigned kFirstBus = 0x3B;

/// HIP has no contexts to tell which process a thread works for. So the substitute's devices do:
/// each is its ordinal, plus this times its process.
inline constexpr int kDevicesInAProcess = 1024;

struct Physical;

struct Binding {
  int gpu;
  std::size_t offset;
  std::size_t size;
  std::shared_ptr<Physical> memory;
};

/// Memory, or a multicast object.
struct Physical {
  os::Descriptor file;
  std::uint64_t inode = 0;
  std::size_t size = 0;
  int gpu = -1;
  int process = 0;
  unsigned handle_types = 0;
  bool rdma = false;
  bool uncached = false;
  int times_exported = 0;
  int times_bound = 0;

  unsigned team_size = 0;  // 0 unless multicast.
  std::set<int> team;
  std::vector<Binding> bindings;
};

struct HandleState {
  int process;
  int references;
  bool imported;
  std::shared_ptr<Physical> physical;  // Null once there are no references.
  int descriptor = -1;                 // That HIP imported it from.
};

enum class Kind { device, pool, managed, pinned, registered, ipc, mapping };

/// Addresses that have memory behind them.
struct Region {
  Kind kind;
  CUcontext context;
  std::size_t size;
  std::uint64_t id;
  std::shared_ptr<Physical> physical = {};
  CUmemGenericAllocationHandle handle = {};
  bool accessible = true;
};

struct Reservation {
  int process;
  std::size_t size;
};

struct State {
  Hardware hardware;
  std::vector<ProcessPlan> processes;
  Saboteur saboteur;
  std::map<std::string, int, std::less<>> calls;
  std::uint64_t last_id = 0;
  int nvml_users = 0;

  std::map<std::pair<int, int>, CUctx_st> contexts;  // By process and GPU.
  std::list<CUctx_st> other_contexts;
  std::list<CUstream_st> streams;
  std::list<CUevent_st> events;
  std::list<CUgraph_st> graphs;
  std::list<CUuserObject_st> user_objects;
  std::map<std::pair<CUcontext, const void*>, CUfunc_st> functions;
  std::list<CUkern_st> kernels;
  Launch last_launch;

  std::map<std::uint64_t, std::weak_ptr<Physical>> physicals;  // By inode.
  std::map<CUmemGenericAllocationHandle, HandleState> handles;
  std::map<CUdeviceptr, Region> regions;
  std::map<CUdeviceptr, Reservation> reservations;
};

struct ThreadState {
  int process = 0;
  std::vector<CUcontext> contexts;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool in_host_function = false;
  int device = 0;                      // HIP's current one.
  CUresult last_error = CUDA_SUCCESS;  // What `hipGetLastError` would give.
};

State& state();
std::mutex& state_mutex();
ThreadState& this_thread();

struct Breach {
  const char* rule;
};

/// Fails the call and the test, unless the rule holds.
inline void rule(bool holds, const char* text) {
  if (!holds) throw Breach{text};
}

/// What every call goes through. `name` is that of the call's member in the driver table.
CUresult pass_gate(const char* name, const std::function<CUresult()>& call);

int this_process();
CUctx_st& current_context();
int gpu_of(CUdevice device);

/// This process's primary context, whether or not it has been retained.
CUctx_st& context_of(CUdevice device);
void set_up(CUctx_st& context, CUdevice device);

/// Whether the current context can use what `owner` has made. A green one shares its primary's.
inline bool is_usable_here(CUcontext owner) {
  const CUctx_st& current = current_context();
  return owner == &current || (current.kind == CUctx_st::Kind::green && current.gpu == owner->gpu);
}

/// The ordinal of a GPU in this process, or -1.
int ordinal_of(int gpu);

/// For calls that a capture in global mode forbids.
void unsafe_during_capture();

/// For calls that may wait for every kernel on the device.
void may_wait_for_the_device();

/// The stream that a handle names.
CUstream_st& resolve(CUstream stream);

/// `work` says whether it is done. A capturing stream drops it.
CUresult enqueue(CUstream stream, std::function<bool()> work);

/// Runs queued work as far as it goes.
void advance_streams();

CUresult describe_capture(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* capture,
                          CUgraph* graph);

CUfunction function_here(const void* symbol, const KernelCode& code);

/// The rules for creating virtual memory.
void check_creation(std::size_t size);

/// 0 unless the descriptor is open.
std::uint64_t inode_of(int descriptor);

/// Null if the GPU is out of memory.
std::shared_ptr<Physical> make_physical(int gpu, std::size_t size);
HandleState& handle_state(CUmemGenericAllocationHandle handle);
CUmemGenericAllocationHandle make_handle(std::shared_ptr<Physical> physical, bool imported);

/// This process's region at an address, with its start. Null if there is none.
std::pair<const CUdeviceptr, Region>* find_region(CUdeviceptr address);

/// The kernels that try links, launched here for `ranks` ranks.
std::function<bool()> send_probes(const void* parameter, int ranks);
std::function<bool()> check_probes(const void* parameter, int ranks);

/// What `multimem.ld_reduce.add.f32` gives.
float switch_sum(const float* address);

}  // namespace symmem::substitute
