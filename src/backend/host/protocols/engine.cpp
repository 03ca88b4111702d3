#include "backend/host/engine.hpp"

#include <sched.h>

#include <array>
#include <chrono>
#include <cstring>
#include <memory>
#include <utility>

#include <symmem/limits.hpp>

#include "backend/host/protocols/collectives.hpp"
#include "backend/host/protocols/lockstep.hpp"
#include "backend/host/protocols/signals.hpp"
#include "backend/host/protocols/simd/float_mode.hpp"
#include "backend/host/protocols/simd/loops.hpp"
#include "backend/host/protocols/waiter.hpp"
#include "base/log.hpp"
#include "collectives/send_recv/rings.hpp"

namespace symmem::host {
namespace {

using backend::Call;
using backend::Collective;

/// Where each protocol's state lies in a rank's shared memory. The waiter's comes first.
struct Layout {
  explicit Layout(int ranks)
      : signals(lockstep + Lockstep::footprint(ranks)),
        rings(signals + Signals::footprint(ranks)),
        bytes(rings + Rings::footprint(ranks)) {}

  std::size_t lockstep = Waiter::kFootprint;
  std::size_t signals;
  std::size_t rings;
  std::size_t bytes;
};

class Engine final : public backend::Engine {
 public:
  Engine(const bootstrap::Team& team, bootstrap::Health& health, const Settings& settings,
         backend::Window window, const Loops& loops, bool crowded)
      : window_(std::move(window)),
        timeout_(std::chrono::duration_cast<std::chrono::nanoseconds>(settings.timeout)),
        thresholds_(plan::thresholds_for(plan::Topology::host, team.size(), settings)),
        waiter_(health, memory_at(0), team.rank(), team.size(), crowded, settings.jitter),
        lockstep_(waiter_, memory_at(Layout(team.size()).lockstep)),
        signals_(waiter_, memory_at(Layout(team.size()).signals)),
        rings_(waiter_, memory_at(Layout(team.size()).rings)),
        context_{lockstep_, loops, thresholds_} {}

  [[nodiscard]] const plan::Thresholds& thresholds() const noexcept override { return thresholds_; }

  [[nodiscard]] GroupHandle handle() const noexcept override {
    return {waiter_.rank(), waiter_.size(), static_cast<std::uint64_t>(timeout_.count()), {}};
  }

  void barrier(const Call& call) override {
    const Lockstep::Turn turn(lockstep_, call);
    lockstep_.step();
  }

  void reduce(const Collective& call, const plan::Reduction& reduction) override {
    const Lockstep::Turn turn(lockstep_, call);
    const StandardFloatMode mode;
    host::reduce(context_, call.input, call.output, reduction);
  }

  void exchange(const Collective& call, const plan::Exchange& exchange) override {
    const Lockstep::Turn turn(lockstep_, call);
    host::exchange(context_, call, exchange);
  }

  void exchange_uneven(const Collective& call, const backend::UnevenExchange& exchange) override {
    const Lockstep::Turn turn(lockstep_, call);
    host::exchange_uneven(context_, call, exchange);
  }

  void reduce_and_normalize(const Collective& call, const backend::Norm& norm) override {
    const Lockstep::Turn turn(lockstep_, call);
    const StandardFloatMode mode;
    host::reduce_and_normalize(context_, call, norm, sums_);
  }

  void channel_barrier(const Call& call, int channel) override { signals_.barrier(call, channel); }

  void put_signal(const Call& /*call*/, int peer, int channel) override {
    signals_.put(peer, channel);
  }

  void wait_signal(const Call& call, int peer, int channel) override {
    signals_.wait(call, peer, channel);
  }

  void transfer(const Call& call, std::span<const backend::Message> sends,
                std::span<const backend::Message> receives) override {
    rings_.transfer(call, sends, receives);
  }

  /// Host waits read and write the group's health themselves.
  void catch_up(const Call& /*call*/) override {}
  void poll() override {}
  [[nodiscard]] bool may_replay() const noexcept override { return false; }

  void fast_forward(std::uint64_t steps, StreamView /*stream*/) override {
    lockstep_.fast_forward(steps);
    signals_.fast_forward(steps);
    rings_.fast_forward(steps);
  }

 private:
  [[nodiscard]] PeerPointer<std::byte> memory_at(std::size_t offset) const {
    return {window_.base, window_.stride, window_.peers.data(), offset};
  }

  backend::Window window_;
  std::chrono::nanoseconds timeout_;
  plan::Thresholds thresholds_;
  Waiter waiter_;
  Lockstep lockstep_;
  Signals signals_;
  Rings rings_;
  Context context_;
  alignas(kCacheLine) std::array<std::byte, 2 * kMaxNormRowBytes> sums_;
};

/// A machine with more processors than the set holds is not crowded.
cpu_set_t allowed_processors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
    std::memset(&allowed, 0xFF, sizeof(allowed));
  }
  return allowed;
}

}  // namespace

std::unique_ptr<backend::Engine> make_engine(bootstrap::Team& team, bootstrap::Health& health,
                                             backend::Mapper& mapper, const Settings& settings) {
  const InstructionSet* instructions = nullptr;
  const auto masks = team.gather_values("host processors", [&] {
    instructions = &select_instruction_set(settings);
    return allowed_processors();
  });
  cpu_set_t processors = {};
  for (const cpu_set_t& mask : masks) CPU_OR(&processors, &processors, &mask);
  const int count = CPU_COUNT(&processors);

  const std::size_t bytes = Layout(team.size()).bytes;
  log(settings, LogLevel::setup, "rank ", team.rank(), " of ", team.size(), ": ",
      instructions->name, " loops, ", count, " processors for the group, ", bytes / kKiB,
      " KiB of protocol state");
  return std::make_unique<Engine>(team, health, settings, mapper.allocate(team, bytes, false),
                                  *instructions->loops, count < team.size());
}

std::string_view instruction_set(const Settings& settings) {
  return select_instruction_set(settings).name;
}

}  // namespace symmem::host
