#include "bench/footprint.hpp"

#include <algorithm>
#include <fstream>
#include <span>
#include <string>
#include <utility>

#include "bench/cuda.hpp"
#include "bench/operations.hpp"
#include "bench/placement.hpp"

namespace symmem::cli {
namespace {

/// A page that several processes map is divided among them.
double shared_memory_of_process() {
  std::ifstream totals("/proc/self/smaps_rollup");
  for (std::string word; totals >> word;) {
    if (double kibibytes = 0; word == "Pss_Shmem:" && totals >> kibibytes) return kibibytes * 1024;
  }
  throw Error(ErrorCode::unsupported, "/proc/self/smaps_rollup does not count shared memory");
}

/// The mean over the ranks, read while none of them allocates.
double memory_of_a_rank(Testbed& testbed) {
  const double ranks = testbed.group().size();
  const int devices = count_distinct(testbed, testbed.group().device().properties().uuid);
  double bytes = testbed.on_gpu() ? static_cast<double>(gpu_memory_in_use()) * devices / ranks
                                  : shared_memory_of_process();
  testbed.combine({&bytes, 1}, ReduceOp::avg);
  return bytes;
}

double footprint_of_new_group(Testbed& testbed, std::size_t count, Selection selection) {
  Request request = testbed.request();
  request.sizes = {count * size_of(request.type)};
  double bytes = -memory_of_a_rank(testbed);
  Group group = Group::from_environment(testbed.group().device(), request.group);
  bytes += memory_of_a_rank(testbed);

  Testbed fresh(std::span(&request, 1), std::move(group));
  const Workload workload = request.operation->prepare(fresh, count);
  fresh.poison(workload);
  fresh.write_inputs(workload, 0);
  fresh.synchronize();

  bytes -= memory_of_a_rank(testbed);
  workload.call(selection, fresh.stream());
  fresh.synchronize();
  return bytes + memory_of_a_rank(testbed);
}

}  // namespace

std::size_t measure_footprint(Testbed& testbed, std::size_t count, Selection selection) {
  const double bytes = footprint_of_new_group(testbed, count, selection);

  // A release goes on in the background, and would spoil the next timing or reading.
  testbed.group().device().synchronize();
  testbed.barrier();
  testbed.synchronize();
  return static_cast<std::size_t>(std::max(bytes, 0.0));
}

}  // namespace symmem::cli
