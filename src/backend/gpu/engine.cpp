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

/// PCIe peers only push to each other, so
/// their staging, which they also pull from, is in host memory.
std::size_t workspace_bytes(Calls calls, Topology topology) {
  if (calls == Calls::messages) return detail::kCollectivesOffset;
  return topology == Topology::pcie ? offsetof(detail::Workspace, staging)
                                    : sizeof(detail::Workspace);
}

}  // namespace

Engine::Engine(Context& context, const bootstrap::Team& team, bootstrap::Health& health,
               const backend::FormLayout<Engine>& layout, Shared shared, const Settings& settings,
               status::Recorder& recorder)
    : backend::Engine({plan::Backend::gpu, team.size(),
                       plan::thresholds_for(shared.topology, team.size(), settings),
                       shared.topology, shared.workspace.multicast != nullptr}),
      context_(context),
      window_(std::move(shared.workspace)),
      staging_(std::move(shared.staging)),
      state_(reinterpret_cast<detail::GroupState*>(
          on_device(window_.peers[team.rank()] + offsetof(detail::Workspace, state),
                    sizeof(detail::GroupState)))),
      sm_limit_(shared.budget.sm_limit),
      health_(health),
      calls_tell_(settings.drain == Drain::when_told),
      monitor_(context, health, *hold(), team.size(), settings),
      meter_(context, recorder, &state_->recording, monitor_.waits()),
      launcher_{.context = &context,
                .group = make_handle(team, settings),
                .scratch = {},
                .largest = shared.budget.largest,
                .dependent_launch = settings.dependent_launch,
                .captured = &captured_,
                .meter = &meter_},
      signals_(load_signals(launcher_)),
      fast_forward_(settings.calls != Calls::messages ? load_fast_forward(launcher_) : nullptr) {
  make_forms(*this, layout, [&](std::size_t offset) {
    return launcher_.group.internal.peers.as<std::byte>() + offset;
  });
}

std::byte* Engine::own_copy(PeerPointer<std::byte> scratch) const {
  return window_.peers[launcher_.group.rank] + scratch.offset;
}

std::byte* Engine::on_device(std::byte* in_workspace, std::size_t bytes) {
  if (target().topology != Topology::host_memory) return in_workspace;
  const auto& part = device_parts_.emplace_back(context_.allocate(bytes, MemoryKind::device, {}));
  context_.upload(part->data, std::vector<std::byte>(bytes).data(), bytes);
  return part->data;
}

GroupHandle Engine::make_handle(const bootstrap::Team& team, const Settings& settings) {
  const std::vector<std::byte*>& peers = window_.peers;
  context_.upload(static_cast<void*>(state_->peers), static_cast<const void*>(peers.data()),
                  peers.size() * sizeof(std::byte*));
  constexpr std::uint8_t kLastAbortNotice = detail::kAbortNotices - 1;
  const bool over_pcie = is_over_pcie(target().topology);
  GroupHandle handle{
      .rank = team.rank(),
      .size = team.size(),
      .timeout_ns = static_cast<std::uint64_t>(
          std::chrono::duration_cast<std::chrono::nanoseconds>(settings.timeout).count()),
      .internal = {.state = state_,
                   .flags = reinterpret_cast<detail::GroupFlags*>(peers[team.rank()]),
                   .peers = {window_.base, window_.stride, state_->peers},
                   .packet_mask = arch::packet_mask(over_pcie),
                   .over_pcie = over_pcie,
                   .last_abort_notice = over_pcie ? kLastAbortNotice : std::uint8_t{0},
                   .status = monitor_.status(),
                   .jitter = settings.jitter,
                   .staging = staging_.base}};
  for (int steps = 1; std::byte*& slots : handle.internal.packets)
    slots = peers[(team.rank() + steps++) % team.size()] + offsetof(detail::Workspace, packets);
  return handle;
}

std::vector<std::byte*> Engine::staging() const {
  if (staging_.base != nullptr) return staging_.peers;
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
  const StreamView stream = legacy ? context_.private_stream() : call.stream;
  signals_.catch_up({call.signature, stream, call.timeout});
  context_.borrow_stream(stream)->synchronize();
}

void Engine::confirm_read(const backend::Call& call) { run(signals_.catch_up, call); }

// Only a wait for the whole GPU covers replays and users' kernels. That one has no deadline, and
// neither has a posted message, so the group's own calls are awaited first.
void Engine::quiesce(std::chrono::nanoseconds timeout) {
  const std::shared_ptr<backend::Stream> stream = context_.create_stream();
  context_.follow(handle(), stream->view());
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
  const backend::Hold::Listener listener(*hold());  // The caller throws any fault next.
  context_.synchronize();
}

// A workspace in host memory stays mapped, so its own words must turn away what runs by mistake.
void Engine::set_suspended(bool suspended) noexcept {
  monitor_.set_suspended(suspended);
  meter_.set_suspended(suspended);
  if (target().topology != Topology::host_memory) return;
  const std::uint32_t word = suspended ? kFailedAndTold : 0;
  const std::vector notices(detail::kAbortNotices, detail::AbortNotice{word});
  try {
    context_.upload(&state_->failed, &word, sizeof word);
    context_.upload(handle().internal.flags->aborts, notices.data(),
                    sizeof(detail::GroupFlags::aborts));
  } catch (const Error& error) {
    health_.fail({error.code(), error.what()});
  }
}

void Engine::fast_forward(std::uint64_t steps, StreamView stream) {
  fast_forward_forms(steps, stream);
  if (fast_forward_) fast_forward_(steps, stream);
}

std::unique_ptr<backend::Engine> make_engine(Context& context, bootstrap::Team& team,
                                             bootstrap::Health& health, backend::Mapper& mapper,
                                             Topology topology, const Settings& settings,
                                             status::Recorder& recorder) {
  Engine::Shared shared{topology, agree_on_sm_budget(context, team, settings), {}, {}};
  const std::size_t bytes = workspace_bytes(settings.calls, topology);
  const backend::FormLayout<Engine> layout(recipes(), settings.calls, team.size(), bytes);
  const bool has_collectives = settings.calls != Calls::messages;
  const Range transient{detail::kCollectivesOffset, bytes - detail::kCollectivesOffset};
  shared.workspace = mapper.allocate_scratch(
      team, {layout.bytes, transient, has_collectives && !settings.same_bits,
             /*is_workspace=*/true});
  if (has_collectives && topology == Topology::pcie)
    shared.staging = context.share_host_memory(team, kStagingBytes);
  log(settings, LogLevel::setup, "rank ", team.rank(), ": kernels use up to ",
      shared.budget.largest.blocks, " blocks of ", shared.budget.largest.threads, " threads");

  // No rank may start to spin until all have loaded their kernels.
  std::unique_ptr<backend::Engine> engine;
  team.agree("load the kernels", [&] {
    engine = std::make_unique<Engine>(context, team, health, layout, std::move(shared), settings,
                                      recorder);
  });
  return engine;
}

}  // namespace symmem::gpu
