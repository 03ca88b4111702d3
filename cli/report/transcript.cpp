#include "report/transcript.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "bench/request.hpp"
#include "console.hpp"
#include "open_file.hpp"
#include "run/process.hpp"

namespace symmem::cli {
namespace {

/// The first error is the cause, and a traceback ends with its message.
constexpr std::ptrdiff_t kLinesAtEachEnd = 15;

/// Longer than a launcher gives its ranks, so that it can still stop MPS.
constexpr std::chrono::seconds kTimeToEnd(15);

/// Collects what a program writes, and never blocks it.
class Sink {
 public:
  [[nodiscard]] int descriptor() const { return file_.descriptor; }

  [[nodiscard]] std::size_t size() const {
    struct stat status{};
    check(::fstat(file_.descriptor, &status), "fstat");
    return static_cast<std::size_t>(status.st_size);
  }

  [[nodiscard]] std::string text() const {
    std::string text(size(), '\0');
    check(static_cast<int>(::pread(file_.descriptor, text.data(), text.size(), 0)), "read");
    return text;
  }

 private:
  static int open_for_appending() {
    const int file = check(::memfd_create("symmem-report", MFD_CLOEXEC), "memfd_create");
    ::fcntl(file, F_SETFL, O_APPEND);  // Ranks write at once.
    return file;
  }

  OpenFile file_{open_for_appending()};
};

/// Lines stay whole, since a name that is cut short would escape the redaction.
std::vector<std::string> ends_of(const std::string& text) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.empty()) lines.emplace_back(line);
  }
  if (std::ssize(lines) > 2 * kLinesAtEachEnd + 1) {
    lines[kLinesAtEachEnd] = "...";
    lines.erase(lines.begin() + kLinesAtEachEnd + 1, lines.end() - kLinesAtEachEnd);
  }
  return lines;
}

}  // namespace

Transcript transcribe(const Command& command, Timeout limit) {
  const std::vector<pid_t> strangers = children();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const Sink output;
  const Sink log;
  const pid_t child = spawn(command.words, [&] {
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    for (const auto& [name, value] : command.variables) ::setenv(name.c_str(), value.c_str(), 1);
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    ::dup2(output.descriptor(), STDOUT_FILENO);
    ::dup2(log.descriptor(), STDERR_FILENO);
  });

  const std::optional<int> code = wait_while(child, limit, [&] { return output.size(); });
  if (!code) {
    ::kill(child, SIGTERM);
    wait_while(child, kTimeToEnd, [] { return 0; });
  }
  kill_children(strangers);

  std::string failure;
  if (!code) failure = fmt::format("it gave no result in {:g} s", limit.count());
  if (code.value_or(0) != 0) failure = "it " + describe_exit(*code);
  return {code, failure, output.text(), ends_of(log.text())};
}

}  // namespace symmem::cli
