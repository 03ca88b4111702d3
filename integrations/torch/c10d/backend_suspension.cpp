// Gives a process group's GPU memory back, and takes it again. CPU tensors are served throughout,
// as they are by gloo beside NCCL.
#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <symmem/adapter.hpp>

#include "c10d/backend.hpp"
#include "c10d/registry.hpp"
#include "c10d/tags.hpp"

namespace symmem::pytorch::distributed {

void Backend::suspend() {
  TORCH_CHECK(!suspended_, "symmem: the process group is suspended already");
  for_the_program([&] {
    for (const Shared& communicator : communicators()) {
      if (communicator->device().is_cuda()) communicator->drain(patience());
    }
    set_suspended(true);
  });
}

void Backend::resume() {
  TORCH_CHECK(suspended_, "symmem: the process group is not suspended");
  for_the_program([&] { set_suspended(false); });
}

// Each group changes on all its ranks or on none. But there are several, and not every rank is in
// each, so the ranks vote afterwards, and change back unless all have succeeded.
void Backend::set_suspended(bool suspended) {
  const std::optional<Error> error = change_gpu_groups(suspended);
  std::array<int, 1> failed_rank{error ? rank_ : -1};
  const auto vote = [&](const Invocation& call) {
    const std::uint32_t tag = collective_tag({}, Variant::suspension);
    call.group.all_reduce(std::span(failed_rank), std::span(failed_rank),
                          call.with(ReduceOptions{.op = ReduceOp::max, .tag = tag}));
  };
  find(kHost)->run({c10d::OpType::UNKNOWN, {}, {}, vote}, patience());
  if (failed_rank[0] < 0) {
    suspended_ = suspended;
    return;
  }

  // Another `resume` can finish what this one has left, but a group half suspended is of no use.
  if (change_gpu_groups(!suspended) && suspended) abort();
  if (error && error->code() != ErrorCode::aborted) throw_for_pytorch(*error);
  TORCH_CHECK(
      false, "symmem: ",
      error ? error->what()
            : c10::str("rank ", failed_rank[0], " could not ", suspended ? "suspend" : "resume"));
}

// All ranks take their groups in one order, and go on after an error, since peers wait in the next.
std::optional<Error> Backend::change_gpu_groups(bool suspended) {
  // Each call waits for the whole GPU, where another group's failed replay may hold a stream. That
  // group's own call then throws its fault.
  std::vector<std::shared_ptr<void>> waivers;
  for (const Shared& communicator : communicators()) {
    for (Group& group : communicator->gpu_groups()) waivers.push_back(waive_hold(group));
  }
  std::optional<Error> first;
  for (const Shared& communicator : communicators()) {
    for (Group& group : communicator->gpu_groups()) {
      try {
        if (group.memory_usage().suspended != suspended)
          suspended ? group.suspend() : group.resume();
      } catch (const Error& error) {
        if (const std::optional<Error> fault = group.status()) {
          for (const Shared& each : communicators()) each->abort(fault->what());
          throw_fault(*fault);
        }
        if (!first) first = error;
      }
    }
  }
  return first;
}

}  // namespace symmem::pytorch::distributed
