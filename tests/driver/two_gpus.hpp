// Groups of the public API on the substitute driver, which takes the process's one driver table.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

#include <symmem/symmem.hpp>

#include "backend/gpu/driver/process.hpp"
#include "driver/substitute/world.hpp"

namespace symmem::test {

/// Runs `body` in a thread for each rank of a new group.
inline void on_two_gpus(const std::function<void(Group&)>& body) {
  [[maybe_unused]] static const gpu::Process* const process = [] {
    ::setenv("SYMMEM_SELF_TEST", "off", 1);  // NOLINT(concurrency-mt-unsafe): no kernel runs.
    substitute::reset({}, {{.gpus = {0, 1}}});
    return &gpu::Process::current(substitute::lookup);
  }();
  std::vector<Group> groups = Group::for_threads(std::array{Device::cuda(0), Device::cuda(1)},
                                                 {.timeout = std::chrono::seconds(60)});
  std::vector<std::jthread> threads;
  threads.reserve(groups.size());
  for (Group& group : groups) threads.emplace_back([&] { EXPECT_NO_THROW(body(group)); });
}

}  // namespace symmem::test
