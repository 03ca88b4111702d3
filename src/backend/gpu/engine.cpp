// Sets up a group's workspace, and loads the kernels that its calls need.
#include "backend/gpu/engine.hpp"

#include <chrono>
#include <cstddef>
#include <thread>
#include <utility>

#include <symmem/device/detail/workspace.hpp>

#include "backend/gpu/legacy_stream.hpp"
#include "backend/scratch.hpp"
#include "base/log.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "os/running_clock.hpp"
#include "plan/thresholds.hpp"

namespace symmem::gpu {
namespace {

/// Only collectives use the workspace from `cursors` on.
std::size_t workspace_bytes(Calls calls) {
  return calls == Calls::messages ? offsetof(detail::Workspace, cursors)
                                  : sizeof(detail::Workspace);
}

/// No collective leaves anything there for a later one, and a zeroed packet slot is an empty one.
Range transient_part(Calls calls) {
  constexpr std::size_t kStart = offsetof(detail::Workspace, cursors);
  return {kStart, workspace_bytes(calls) - kStart};
}

detail::Recording* recording_in(std::byte* workspace) {
  return reinterpret_cast<detail::Recording*>(workspace + offsetof(detail::GroupState, recording));
}

GroupHandle make_handle(Context& context, const bootstrap::Team& team,
                        const backend::Window& window, const Monitor& monitor,
                        const Settings& settings) {
  std::byte* own = window.peers[team.rank()];
  std::byte* table = own + offsetof(detail::Workspace, peers);
  context.upload(table, window.peers.data(), window.peers.size() * sizeof(std::byte*));
  GroupHandle handle{
      .rank = team.rank(),
      .size = team.size(),
      .timeout_ns = static_cast<std::uint64_t>(
          std::chrono::duration_cast<std::chrono::nanoseconds>(settings.timeout).count()),
      .internal = {
          .state = reinterpret_cast<detail::GroupState*>(own),
          .peers = {window.base, window.stride, reinterpret_cast<std::byte* const*>(table)},
          .status = monitor.status(),
          .jitter = settings.jitter}};
  for (int steps = 1; std::byte*& slots : handle.internal.packets) {
    slots =
        window.peers[(team.rank() + steps++) % team.size()] + offsetof(detail::Workspace, packets);
  }
  return handle;
}

}  // namespace

Engine::Engine(Context& context, const bootstrap::Team& team, bootstrap::Health& health,
               const backend::FormLayout<Engine>& layout, backend::Window window,
               const SmBudget& budget, const Settings& settings, status::Recorder& recorder)
    : backend::Engine({plan::Backend::gpu, team.size(),
                       plan::thresholds_for(budget.topology, team.size(), settings),
                       budget.topology, window.multicast != nullptr}),
      window_(std::move(window)),
      sm_limit_(budget.sm_limit),
      health_(health),
      calls_tell_(settings.drain == Drain::when_told),
      monitor_(context, health, *hold(), team.size(), settings),
      meter_(context, recorder, recording_in(window_.peers[team.rank()]), monitor_.waits()),
      launcher_{.context = &context,
                .group = make_handle(context, team, window_, monitor_, settings),
                .scratch = {},
                .largest = budget.largest,
                .dependent_launch = settings.dependent_launch,
                .captured = &captured_,
                .meter = &meter_},
      signals_(load_signals(launcher_)),
      fast_forward_(load_fast_forward(launcher_)) {
  make_forms(*this, layout, [&](std::size_t offset) {
    return launcher_.group.internal.peers.as<std::byte>() + offset;
  });
}

std::vector<std::byte*> Engine::staging() const {
  std::vector<std::byte*> addresses = window_.peers;
  for (std::byte*& address : addresses) address += offsetof(detail::Workspace, staging);
  return addresses;
}

std::byte* Engine::multicast_staging() const {
  return target().multicast ? window_.multicast + offsetof(detail::Workspace, staging) : nullptr;
}

void Engine::channel_barrier(const backend::Call& call, int channel) {
  run(signals_.channel_barrier, call, channel);
}

void Engine::put_signal(const backend::Call& call, int peer, int channel) {
  run(signals_.put, call, peer, channel);
}

void Engine::wait_signal(const backend::Call& call, int peer, int channel) {
  run(signals_.wait, call, peer, channel);
}

void Engine::catch_up(const backend::Call& call) {
  // A kernel on the legacy stream would queue every blocking stream behind any that spins.
  const bool legacy = is_legacy_stream(call.stream);
  const StreamView stream = legacy ? launcher_.context->private_stream() : call.stream;
  signals_.catch_up({call.signature, stream, call.timeout});
  launcher_.context->borrow_stream(stream)->synchronize();
}

void Engine::confirm_read(const backend::Call& call) { run(signals_.catch_up, call); }

// Only a wait for the whole GPU covers replays and users' kernels. That one has no deadline, and
// neither has a posted message, so the group's own calls are awaited first.
void Engine::quiesce(std::chrono::nanoseconds timeout) {
  Context& context = *launcher_.context;
  const std::shared_ptr<backend::Stream> stream = context.create_stream();
  context.follow(handle(), stream->view());
  const auto deadline = os::RunningClock::now() + timeout;
  while (!stream->query()) {
    poll();
    if (health_.failed()) throw Error(*health_.error());
    if (os::RunningClock::now() > deadline) {
      throw health_.fail({ErrorCode::timeout,
                          concat("waited ", describe_duration(timeout),
                                 " for the group's queued work before a suspend; a message that "
                                 "was posted may lack its other end")});
    }
    progress::make();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  context.synchronize();
}

void Engine::fast_forward(std::uint64_t steps, StreamView stream) {
  fast_forward_forms(steps, stream);
  fast_forward_(steps, stream);
}

std::unique_ptr<backend::Engine> make_engine(Context& context, bootstrap::Team& team,
                                             bootstrap::Health& health, backend::Mapper& mapper,
                                             const Settings& settings, status::Recorder& recorder) {
  const SmBudget budget = agree_on_sm_budget(context, team, settings);
  const backend::FormLayout<Engine> layout(recipes(), settings.calls, team.size(),
                                           workspace_bytes(settings.calls));
  const bool multicast = !settings.same_bits && settings.calls != Calls::messages;
  backend::Window window = mapper.allocate_scratch(
      team, {layout.bytes, transient_part(settings.calls), multicast, /*is_workspace=*/true});
  log(settings, LogLevel::setup, "rank ", team.rank(), ": kernels use up to ",
      budget.largest.blocks, " blocks of ", budget.largest.threads, " threads");

  // No rank may start to spin until all have loaded their kernels.
  std::unique_ptr<backend::Engine> engine;
  team.agree("load the kernels", [&] {
    engine = std::make_unique<Engine>(context, team, health, layout, std::move(window), budget,
                                      settings, recorder);
  });
  return engine;
}

}  // namespace symmem::gpu
