#include "top/top.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <thread>
#include <utility>

#include "console.hpp"
#include "json.hpp"
#include "output.hpp"
#include "run/process.hpp"
#include "top/screen.hpp"

namespace symmem::cli {
namespace {

struct Reading {
  explicit Reading(std::optional<int> process) : machine(read_jobs(process)) {}

  MachineStatus machine;
  Clock::time_point time = Clock::now();
};

Frame compare(const Reading& before, const Reading& now) {
  Frame frame{now.time - before.time, {}, now.machine.unreadable};
  for (const JobStatus& job : now.machine.jobs) {
    frame.jobs.push_back(diagnose(job, before.machine, frame.interval));
  }
  return frame;
}

/// Replaces what the terminal shows. It changes no mode, so nothing is to be undone at the end.
std::string redraw(const std::string& text) {
  winsize window{};
  const bool sized = ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row > 0;
  return "\x1b[H\x1b[J" + (sized ? clip(text, window.ws_row - 1, window.ws_col) : text);
}

}  // namespace

int top(const TopRequest& request) {
  if (const std::optional<int> process = request.process) {
    require(::kill(*process, 0) == 0 || errno != ESRCH, "there is no process {}", *process);
  }
  const bool refreshing = !request.once && !request.json && ::isatty(STDOUT_FILENO) != 0;
  const Output output(0, std::nullopt);
  for (Reading before(request.process);;) {
    std::this_thread::sleep_for(request.interval);
    Reading now(request.process);
    const Frame frame = compare(before, now);
    if (!refreshing) {
      output.show(request.json ? to_json(frame) : format_frame(frame));
      return 0;
    }
    output.show(redraw(format_frame(frame)));
    before = std::move(now);
  }
}

}  // namespace symmem::cli
