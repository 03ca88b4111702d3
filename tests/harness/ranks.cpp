#include "harness/ranks.hpp"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "harness/rank_processes.hpp"
#include "harness/worker.hpp"

namespace symmem::test {

void run_ranks(const Layout& layout, const Body& body) {
  if (layout.as == As::processes) {
    RankProcesses(layout).run(body);
    return;
  }

  prepare_cuda(layout);
  try {
    if (layout.device == DeviceKind::cuda) Device::cuda(0);
  } catch (const Error& error) {
    if (Device::count(layout.device) == 0) GTEST_SKIP() << error.what();
    throw;
  }

  SideChannel channel(layout.ranks);
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(layout.ranks));
  for (int index = 0; index < layout.ranks; ++index) {
    threads.emplace_back([&, index] {
      SCOPED_TRACE(testing::Message() << "on rank " << index << " of " << layout.ranks);
      Rank(layout, index, channel).run(body, /*round=*/0, /*fresh=*/false);
      channel.excuse(index);  // It may have returned early, from a failed assertion.
    });
  }
}

}  // namespace symmem::test
