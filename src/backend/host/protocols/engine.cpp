#include "backend/host/engine.hpp"

#include <sched.h>

#include <cstring>
#include <utility>

#include <symmem/arithmetic.hpp>

#include "backend/scratch.hpp"
#include "base/log.hpp"
#include "plan/thresholds.hpp"

namespace symmem::host {
namespace {

/// A machine with more processors than the set holds is not crowded.
cpu_set_t allowed_processors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
    std::memset(&allowed, 0xFF, sizeof(allowed));
  }
  return allowed;
}

}  // namespace

/// Where each protocol's state lies in a rank's shared memory. The waiter's comes first.
struct Engine::Layout {
  Layout(int ranks, Calls calls)
      : lockstep(round_up(signals + Signals::footprint(ranks), 2 * kCacheLine)),
        lockstep_bytes(calls != Calls::messages ? Lockstep::footprint(ranks) : 0),
        forms(recipes(), calls, ranks, lockstep + lockstep_bytes) {}

  std::size_t signals = Waiter::kFootprint;
  std::size_t lockstep;
  std::size_t lockstep_bytes;
  backend::FormLayout<Engine> forms;
};

Engine::Engine(const bootstrap::Team& team, bootstrap::Health& health, const Settings& settings,
               status::Recorder& recorder, const Layout& layout, backend::Window window,
               const Loops& loops, bool crowded)
    : backend::Engine({plan::Backend::host, team.size(),
                       plan::thresholds_for(plan::Topology::host, team.size(), settings)}),
      window_(std::move(window)),
      timeout_(std::chrono::duration_cast<std::chrono::nanoseconds>(settings.timeout)),
      loops_(loops),
      waiter_(health, recorder, memory_at(0), team.rank(), team.size(), crowded, settings.jitter),
      signals_(waiter_, memory_at(layout.signals)),
      lockstep_(waiter_, memory_at(layout.lockstep)) {
  make_forms(*this, layout.forms, [&](std::size_t offset) { return memory_at(offset); });
}

GroupHandle Engine::handle() const noexcept {
  return {waiter_.rank(), waiter_.size(), static_cast<std::uint64_t>(timeout_.count()), {}};
}

void Engine::channel_barrier(const backend::Call& call, int channel) {
  signals_.barrier(call, channel);
}

void Engine::put_signal(const backend::Call& /*call*/, int peer, int channel) {
  signals_.put(peer, channel);
}

void Engine::wait_signal(const backend::Call& call, int peer, int channel) {
  signals_.wait(call, peer, channel);
}

void Engine::fast_forward(std::uint64_t steps, StreamView stream) {
  lockstep_.fast_forward(steps);
  signals_.fast_forward(steps);
  fast_forward_forms(steps, stream);
}

PeerPointer<std::byte> Engine::memory_at(std::size_t offset) const {
  return {window_.base, window_.stride, window_.peers.data(), offset};
}

std::unique_ptr<backend::Engine> make_engine(bootstrap::Team& team, bootstrap::Health& health,
                                             backend::Mapper& mapper, const Settings& settings,
                                             status::Recorder& recorder) {
  const InstructionSet* instructions = nullptr;
  const auto masks = team.gather_values("host processors", [&] {
    instructions = &select_instruction_set(settings);
    return allowed_processors();
  });
  cpu_set_t processors = {};
  for (const cpu_set_t& mask : masks) CPU_OR(&processors, &processors, &mask);
  const int count = CPU_COUNT(&processors);

  const Engine::Layout layout(team.size(), settings.calls);
  const std::size_t bytes = layout.forms.bytes;
  log(settings, LogLevel::setup, "rank ", team.rank(), " of ", team.size(), ": ",
      instructions->name, " loops, ", count, " processors for the group, ", bytes / kKiB,
      " KiB of protocol state");
  backend::Window window =
      mapper.allocate_scratch(team, {.bytes = bytes,
                                     .transient = {layout.lockstep, layout.lockstep_bytes},
                                     .is_workspace = true});
  return std::make_unique<Engine>(team, health, settings, recorder, layout, std::move(window),
                                  *instructions->loops, count < team.size());
}

std::string_view instruction_set(const Settings& settings) {
  return select_instruction_set(settings).name;
}

}  // namespace symmem::host
