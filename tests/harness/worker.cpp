#include "harness/worker.hpp"

#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace symmem::test {
namespace {

int process_socket = -1;  // For threads that a body starts.
thread_local int rank_socket = -1;

void report(Report::Kind kind, std::string_view text = {}, const char* file = "", int line = 0) {
  Report message{.kind = kind, .line = line};
  std::string_view(file).copy(message.file.data(), message.file.size() - 1);
  text.copy(message.text.data(), message.text.size() - 1);
  ::send(rank_socket >= 0 ? rank_socket : process_socket, &message, sizeof message, MSG_NOSIGNAL);
}

/// Sends the results of assertions to the parent.
class Forwarder : public testing::ScopedFakeTestPartResultReporter {
 public:
  Forwarder() : ScopedFakeTestPartResultReporter(INTERCEPT_ALL_THREADS, nullptr) {}

  void ReportTestPartResult(const testing::TestPartResult& result) override {
    if (result.passed()) return;
    report(result.skipped() ? Report::Kind::skip : Report::Kind::failure, result.message(),
           result.file_name() != nullptr ? result.file_name() : "", result.line_number());
  }
};

bool receive(Job& job) {
  return TEMP_FAILURE_RETRY(::recv(rank_socket, &job, sizeof job, 0)) == sizeof job &&
         job.body != nullptr;
}

void serve_rank(const Layout& layout, SideChannel& channel, int index, int socket) {
  rank_socket = socket;
  try {
    Rank rank(layout, index, channel);
    report(Report::Kind::done);
    for (Job job; receive(job); report(Report::Kind::done)) {
      rank.run(*job.body, job.round, job.fresh);
    }
  } catch (const Error& error) {
    const bool absent = Device::count(layout.device) == 0;
    report(absent ? Report::Kind::no_device : Report::Kind::failure, error.what());
    report(Report::Kind::done);
  }
}

}  // namespace

// NOLINTBEGIN(concurrency-mt-unsafe): no rank is running.
void serve(const Layout& layout, SideChannel& channel, int first_rank,
           std::span<const int> sockets) {
  process_socket = sockets.front();
  prepare_cuda(layout);
  const Forwarder forwarder;
  SUCCEED();  // GoogleTest's first result builds its stack tracer without a lock: ranks would race.
  {
    std::vector<std::jthread> threads;
    for (int index = first_rank; const int socket : sockets) {
      threads.emplace_back(serve_rank, std::cref(layout), std::ref(channel), index++, socket);
    }
  }
  std::exit(0);  // Not _exit: teardown at exit is under test too, and sanitizers report then.
}

void prepare_cuda(const Layout& layout) {
  if (layout.device != DeviceKind::cuda) return;
  // Streams that share a hardware queue can block each other, and MPS has few queues to give out.
  const int processes = layout.as == As::processes ? layout.ranks : 1;
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", std::to_string(std::clamp(64 / processes, 2, 32)).c_str(),
           0);
  ::setenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", std::to_string(100 / processes).c_str(), 0);
  if (install_driver != nullptr) install_driver();
}
// NOLINTEND(concurrency-mt-unsafe)

void announce_death() { report(Report::Kind::dying); }

}  // namespace symmem::test
