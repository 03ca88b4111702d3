#include "runtime/publication.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "os/system_call.hpp"
#include "status/clock.hpp"

namespace symmem::runtime {
namespace {

struct Proposal {
  os::Token id;
  bool traces;
};

status::Identity identity_of(const Group& group, const os::Token& id) {
  const backend::Device& device = group.device();
  std::vector<int> global_ranks(group.size());
  for (int rank = 0; rank < group.size(); ++rank) {
    global_ranks[rank] = group.member().names.global_rank(rank);
  }
  return {.group = id,
          .name = group.name(),
          .description = group.member().description,
          .global_ranks = std::move(global_ranks),
          .rank = group.rank(),
          .size = group.size(),
          .gpu = device.kind() == DeviceKind::cpu ? -1 : device.ordinal(),
          .process = ::getpid(),
          .joined_ns = status::now_ns()};
}

std::shared_ptr<const os::Descriptor> duplicate(const os::Descriptor& file) {
  auto copy = std::make_shared<const os::Descriptor>(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
  if (!*copy) os::fail_to("share a status page");
  return copy;
}

/// Ranks may differ in whether they trace, and to which file.
std::shared_ptr<status::Trace> start_trace(const Group& group, bootstrap::Team& neighbours) {
  using bootstrap::Payload;
  status::Recorder& recorder = group.recorder();
  std::shared_ptr<status::Trace> trace;
  const std::vector<Payload> pages = neighbours.gather("starting the trace", [&] {
    if (!group.settings().trace_path) return Payload{};
    trace = std::make_shared<status::Trace>(*group.settings().trace_path, recorder);
    if (neighbours.spans_machines()) return Payload{};
    return Payload::of(trace->file(), duplicate(recorder.page().file()));
  });
  neighbours.agree("starting the trace", [&] {
    for (const Payload& page : pages) {
      if (trace && page.descriptor && page.as<status::TraceFile::Id>() == trace->file()) {
        trace->include(*page.descriptor);
      }
    }
  });
  return trace;
}

}  // namespace

std::shared_ptr<status::Trace> publish_status(const Group& group, bootstrap::Team& neighbours,
                                              std::optional<os::Token> id) {
  const std::vector<Proposal> proposals = neighbours.gather_values("publishing status", [&] {
    return Proposal{os::random_token(), group.settings().trace_path.has_value()};
  });
  group.recorder().page().publish(identity_of(group, id.value_or(proposals.front().id)));
  if (std::ranges::none_of(proposals, &Proposal::traces)) return nullptr;
  return start_trace(group, neighbours);
}

}  // namespace symmem::runtime
