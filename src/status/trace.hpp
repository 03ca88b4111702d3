// The trace that `SYMMEM_TRACE` asks for. Ranks record in the rings of their status pages, and
// nothing is written while the job runs. A process appends what is new in those rings to the file
// when it drops a group, meets a fault, is asked to end, or exits.
//
// It does so for its peers' rings too, which it has mapped. So a rank that is killed is in the
// trace, as long as one rank of its group on its machine outlives it.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "os/descriptor.hpp"
#include "status/recorder.hpp"
#include "status/trace_file.hpp"

namespace symmem::status {

/// One rank of one group, in the trace. `recorder` must outlive it, and have published its page.
class Trace {
 public:
  Trace(const std::string& path, Recorder& recorder);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  [[nodiscard]] const TraceFile::Id& file() const noexcept;

  /// Takes on the page of a peer that has the same `file`.
  void include(const os::Descriptor& page);

  /// Writes all of this process's traces, with the calls in progress and a mark of this name.
  static void interrupt_all(std::string_view name, std::string_view report) noexcept;

 private:
  struct Output;
  struct Process;

  static void write_at_exit();
  void write(bool interrupted) const noexcept;

  Recorder& recorder_;
  std::shared_ptr<Output> output_;
  std::vector<PageView> pages_;  // This rank's comes first.
};

}  // namespace symmem::status
