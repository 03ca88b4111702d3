#include "bench/binding.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

namespace symmem::cli {
namespace {

bool is_first_of_its_core(int processor) {
  int first = processor;
  std::ifstream("/sys/devices/system/cpu/cpu" + std::to_string(processor) +
                "/topology/thread_siblings_list") >>
      first;
  return first == processor;
}

}  // namespace

bool bind_to_processor(int rank, int ranks) {
  cpu_set_t set;
  if (::sched_getaffinity(0, sizeof(set), &set) != 0 || CPU_COUNT(&set) < ranks) return false;

  std::vector<int> processors;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &set)) processors.push_back(processor);
  }
  std::ranges::stable_partition(processors, is_first_of_its_core);
  CPU_ZERO(&set);
  CPU_SET(processors[rank], &set);
  return ::sched_setaffinity(0, sizeof(set), &set) == 0;
}

}  // namespace symmem::cli
