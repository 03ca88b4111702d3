#include "status/trace.hpp"

#include <cstdlib>
#include <exception>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "base/log.hpp"
#include "os/fork.hpp"
#include "os/machine.hpp"
#include "os/termination.hpp"
#include "status/clock.hpp"
#include "status/reader.hpp"
#include "status/trace_events.hpp"

namespace symmem::status {

/// A file, and this process's number in it.
struct Trace::Output {
  Output(const std::string& path, int sort_index) : file(path) {
    const TraceFile::Lock lock(file);
    const os::ProcessName here = os::ProcessName::here();
    process = file.take_numbers(lock, 1);
    EventLines lines(file.clock_offset_ns());
    lines.name_process(process, concat("process ", here.id, " on ", here.host.data()), sort_index);
    file.append(lock, lines.text());
  }

  /// Appends what `add` adds. A trace that cannot be written must not fail the job, so this only
  /// says so, once.
  template <class Add>
  void write(const Add& add) noexcept {
    if (broken) return;
    try {
      const TraceFile::Lock lock(file);
      EventLines lines(file.clock_offset_ns());
      add(lines);
      if (!lines.text().empty()) file.append(lock, lines.text());
    } catch (const std::exception& error) {
      broken = true;
      write_log(error.what());
    }
  }

  TraceFile file;
  int process = 0;
  bool broken = false;
};

struct Trace::Process {
  std::mutex mutex;                                        // Guards all members, and all traces.
  std::map<std::string, std::shared_ptr<Output>> outputs;  // By path. They stay open until exit.
  std::vector<const Trace*> traces;
  std::set<bool> exit_handlers;  // By whether the group that registered it is on a GPU.
};

Trace::Trace(const std::string& path, Recorder& recorder)
    : recorder_(recorder),
      pages_{PageView::open(recorder.page().file(), PageView::Access::trace).value()} {
  const Identity& identity = pages_.front().identity();
  auto& process = os::per_process<Process>();
  const std::scoped_lock guard(process.mutex);
  std::shared_ptr<Output>& output = process.outputs[path];
  if (!output || output->file.is_unlinked()) {
    output = std::make_shared<Output>(path, identity.global_ranks[identity.rank]);
  }
  output_ = output;

  const TraceFile::Lock lock(output_->file);
  TraceMarks& marks = pages_.front().marks();
  marks.process = output_->process;
  marks.first_track = output_->file.take_numbers(lock, kTracksPerRank);

  if (process.exit_handlers.empty()) {
    os::before_termination([](std::string_view signal) { interrupt_all(signal, {}); });
  }
  // A GPU's events must be fetched before CUDA's exit handlers run, so it needs a younger one.
  if (process.exit_handlers.insert(identity.gpu >= 0).second) (void)std::atexit(write_at_exit);
  process.traces.push_back(this);
}

Trace::~Trace() {
  auto& process = os::per_process<Process>();
  const std::scoped_lock guard(process.mutex);
  if (std::erase(process.traces, this) != 0) write(/*interrupted=*/false);
}

const TraceFile::Id& Trace::file() const noexcept { return output_->file.id(); }

void Trace::include(const os::Descriptor& page) {
  PageView view = PageView::open(page, PageView::Access::trace).value();
  const std::scoped_lock guard(os::per_process<Process>().mutex);
  if (view.marks().process != output_->process) pages_.push_back(std::move(view));
}

void Trace::interrupt_all(std::string_view name, std::string_view report) noexcept {
  auto& process = os::per_process<Process>();
  const std::scoped_lock guard(process.mutex);
  std::set<Output*> outputs;
  for (const Trace* trace : process.traces) {
    Output& output = *trace->output_;
    if (outputs.insert(&output).second) {
      output.write([&](EventLines& lines) { lines.mark(output.process, name, report); });
    }
    trace->write(/*interrupted=*/true);
  }
}

void Trace::write_at_exit() {
  auto& process = os::per_process<Process>();
  const std::scoped_lock guard(process.mutex);
  for (const Trace* trace : std::exchange(process.traces, {})) trace->write(/*interrupted=*/false);
}

void Trace::write(bool interrupted) const noexcept {
  recorder_.refresh();
  // Page by page, which bounds the text in memory and lets the ranks share the work.
  for (const PageView& page : pages_) {
    output_->write([&](EventLines& lines) {
      TraceMarks& marks = page.marks();
      TraceEvents trace = read_trace(page.body(), marks.next_event);
      marks.next_event = trace.next;
      lines.add(page, std::move(trace));
      if (!interrupted) return;
      Activity activity = read_activity(page.body());
      const std::int64_t drawn = std::exchange(marks.unfinished_ns, now_ns());
      std::erase_if(activity.running, [&](const RunningCall& c) { return c.began_ns <= drawn; });
      lines.add_unfinished(page, activity);
    });
  }
}

}  // namespace symmem::status
