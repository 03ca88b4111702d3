// Sets up a group's workspace, and picks the protocol for each call.
#include "backend/gpu/engine.hpp"

#include <nvtx3/nvToolsExt.h>

#include <atomic>
#include <cstddef>
#include <utility>

#include <symmem/device/detail/workspace.hpp>
#include "backend/gpu/legacy_stream.hpp"
#include "backend/gpu/monitor.hpp"
#include "backend/gpu/protocols.hpp"
#include "backend/gpu/sm_budget.hpp"
#include "base/log.hpp"
#include "collectives/send_recv/gpu/state.hpp"

namespace symmem::gpu {
namespace {

constexpr std::size_t kVectorBytes = 16;

/// Shows a call in profilers.
class NvtxRange {
 public:
  explicit NvtxRange(const backend::Call& call) {
    static auto* const domain = nvtxDomainCreateA("symmem");
    nvtxEventAttributes_t attributes{};
    attributes.version = NVTX_VERSION;
    attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
    attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals.
    attributes.message.ascii = to_string(call.signature.operation).data();
    domain_ = domain;
    nvtxDomainRangePushEx(domain_, &attributes);
  }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange() { nvtxDomainRangePop(domain_); }

 private:
  nvtxDomainHandle_t domain_;
};

GroupHandle make_handle(Context& context, const bootstrap::Team& team,
                        const backend::Window& window, const Monitor& monitor,
                        const Settings& settings) {
  std::byte* own = window.peers[team.rank()];
  std::byte* table = own + offsetof(Workspace, peers);
  context.upload(table, window.peers.data(), window.peers.size() * sizeof(std::byte*));
  return {.rank = team.rank(),
          .size = team.size(),
          .timeout_ns = static_cast<std::uint64_t>(
              std::chrono::duration_cast<std::chrono::nanoseconds>(settings.timeout).count()),
          .internal = {
              .state = reinterpret_cast<detail::GroupState*>(own),
              .peers = {window.base, window.stride, reinterpret_cast<std::byte* const*>(table)},
              .status = monitor.status(),
              .jitter = settings.jitter}};
}

PeerPointer<std::byte> scratch_of(const backend::Window& window, const bootstrap::Team& team) {
  const std::byte* table = window.peers[team.rank()] + offsetof(Workspace, peers);
  return {window.base, window.stride, reinterpret_cast<std::byte* const*>(table),
          sizeof(Workspace)};
}

class Engine final : public backend::Engine {
 public:
  Engine(Context& context, const bootstrap::Team& team, bootstrap::Health& health,
         backend::Window window, const SmBudget& budget, const Settings& settings)
      : window_(std::move(window)),
        sm_limit_(budget.sm_limit),
        health_(health),
        calls_tell_(settings.drain == Drain::when_told),
        monitor_(context, health, *hold(), team.size(), settings),
        thresholds_(plan::thresholds_for(budget.topology, team.size(), settings)),
        launcher_{&context,
                  make_handle(context, team, window_, monitor_, settings),
                  scratch_of(window_, team),
                  budget.largest,
                  settings.dependent_launch,
                  &captured_} {}

  [[nodiscard]] const plan::Thresholds& thresholds() const noexcept override { return thresholds_; }
  [[nodiscard]] GroupHandle handle() const noexcept override { return launcher_.group; }

  void barrier(const backend::Call& call) override { run(signals_.barrier, call); }

  void reduce(const backend::Collective& call, const plan::Reduction& reduction) override {
    run(choose(call.signature, reduction), call, reduction);
  }

  void exchange(const backend::Collective& call, const plan::Exchange& exchange) override {
    run(choose(call.signature, exchange), call, exchange);
  }

  void exchange_uneven(const backend::Collective& call,
                       const backend::UnevenExchange& exchange) override {
    run(uneven_exchange_, call, exchange);
  }

  void reduce_and_normalize(const backend::Collective& call, const backend::Norm& norm) override {
    run(rms_norm_, call, norm);
  }

  void channel_barrier(const backend::Call& call, int channel) override {
    run(signals_.channel_barrier, call, channel);
  }

  void put_signal(const backend::Call& call, int peer, int channel) override {
    run(signals_.put, call, peer, channel);
  }

  void wait_signal(const backend::Call& call, int peer, int channel) override {
    run(signals_.wait, call, peer, channel);
  }

  void transfer(const backend::Call& call, std::span<const backend::Message> sends,
                std::span<const backend::Message> receives) override {
    run(transfer_, call, sends, receives);
  }

  void await_posted(MessageLane lane, std::uint64_t ticket) override {
    monitor_.await(lane, ticket);
  }
  void withdraw_receives(std::uint64_t ticket) override { monitor_.withdraw_receives(ticket); }

  void catch_up(const backend::Call& call) override {
    // A kernel on the legacy stream would queue every blocking stream behind any that spins.
    const bool legacy = is_legacy_stream(call.stream);
    const StreamView stream = legacy ? launcher_.context->private_stream() : call.stream;
    signals_.catch_up({call.signature, stream, call.timeout});
    launcher_.context->borrow_stream(stream)->synchronize();
  }

  void confirm_read(const backend::Call& call) override { run(signals_.catch_up, call); }

  void poll() override { monitor_.poll(); }
  [[nodiscard]] bool may_replay() const noexcept override { return captured_; }
  void fast_forward(std::uint64_t steps, StreamView stream) override {
    transfer_fast_forward_(steps, stream);
    fast_forward_(steps, stream);
  }

 private:
  /// A launch blocks while the stream's queue is full, as it may be behind a held kernel.
  void run(const auto& protocol, const auto& call, const auto&... arguments) {
    const NvtxRange range(call);
    monitor_.note(call.stream);
    if (!calls_tell_) {
      protocol(call, arguments...);
      return;
    }
    {
      const backend::Hold::Listener listener(*hold());
      protocol(call, arguments...);
    }
    if (health_.failed()) [[unlikely]] {
      throw Error(*health_.error());
    }
  }

  /// Whether a call that sends each peer `bytes`, in `slots`, goes in packets. They are `sliced` if
  /// they are that peer's share of the message, or this rank's.
  [[nodiscard]] bool suits_packets(std::size_t bytes, std::size_t slots, bool sliced,
                                   bool dense = false) const {
    const auto ranks = static_cast<std::size_t>(launcher_.group.size);
    std::size_t share = thresholds_.sliced_packets / ranks;
    // Where there are dense packets, that limit is theirs. Others carry two thirds as much.
    if (is_usual_size(launcher_.group.size) && !dense) share -= share / 3;
    return bytes <= (sliced ? share : thresholds_.one_shot_packets) &&
           slots <= kPacketSlots / ranks;
  }

  [[nodiscard]] const Protocol<plan::Reduction>& choose(const plan::Signature& signature,
                                                        const plan::Reduction& reduction) const {
    if (signature.algorithm == Algorithm::multicast) return multicast_all_reduce_;
    const std::size_t slots =
        packet_slots(reduction.slices.longest, reduction.rows) * (reduction.delivers() ? 2 : 1);
    const bool sliced =
        reduction.delivers() || signature.operation == plan::Operation::reduce_scatter;
    const bool usual = is_usual_sum(launcher_.group.size, signature);
    if (!suits_packets(reduction.longest(), slots, sliced, usual)) {
      return usual && sliced && reduction.slices.total % kVectorBytes == 0 ? two_shot_sum_
                                                                           : bulk_reduction_;
    }
    if (usual) return sliced ? dense_two_shot_ : dense_one_shot_;
    const bool whole = !sliced && signature.operation == plan::Operation::all_reduce;
    return whole ? packet_all_reduce_ : packet_reduction_;
  }

  [[nodiscard]] const Protocol<plan::Exchange>& choose(const plan::Signature& signature,
                                                       const plan::Exchange& exchange) const {
    if (signature.algorithm == Algorithm::multicast) return multicast_all_gather_;
    if (signature.algorithm == Algorithm::copy_engine) return copy_engine_all_gather_;
    const std::size_t bytes = exchange.places.longest;
    const bool sliced = signature.operation != plan::Operation::broadcast;
    return suits_packets(bytes, packet_slots(bytes), sliced) ? packet_exchange_ : bulk_exchange_;
  }

  backend::Window window_;
  std::shared_ptr<void> sm_limit_;
  bootstrap::Health& health_;
  bool calls_tell_;
  Monitor monitor_;
  plan::Thresholds thresholds_;
  std::atomic<bool> captured_ = false;
  Launcher launcher_;

  Protocol<plan::Reduction> packet_all_reduce_ = load_packet_all_reduce(launcher_);
  Protocol<plan::Reduction> packet_reduction_ = load_packet_reduction(launcher_);
  Protocol<plan::Reduction> bulk_reduction_ = load_bulk_reduction(launcher_);
  Protocol<plan::Reduction> dense_one_shot_ = load_dense_one_shot(launcher_, window_.peers);
  Protocol<plan::Reduction> dense_two_shot_ = load_dense_two_shot(launcher_, window_.peers);
  Protocol<plan::Reduction> two_shot_sum_ = load_two_shot_sum(launcher_);
  Protocol<plan::Reduction> multicast_all_reduce_ = load_multicast_all_reduce(launcher_);
  Protocol<plan::Exchange> packet_exchange_ = load_packet_exchange(launcher_);
  Protocol<plan::Exchange> bulk_exchange_ = load_bulk_exchange(launcher_);
  Protocol<plan::Exchange> multicast_all_gather_ = load_multicast_all_gather(launcher_);
  Protocol<plan::Exchange> copy_engine_all_gather_ =
      load_copy_engine_all_gather(launcher_, window_.peers);
  Protocol<backend::UnevenExchange> uneven_exchange_ = load_uneven_exchange(launcher_);
  Protocol<backend::Norm> rms_norm_ = load_rms_norm(launcher_);
  Transfer transfer_ = load_transfer(launcher_);
  std::function<void(std::uint64_t, StreamView)> transfer_fast_forward_ =
      load_transfer_fast_forward(launcher_);
  Signals signals_ = load_signals(launcher_);
  std::function<void(std::uint64_t, StreamView)> fast_forward_ = load_fast_forward(launcher_);
};

}  // namespace

std::unique_ptr<backend::Engine> make_engine(Context& context, bootstrap::Team& team,
                                             bootstrap::Health& health, backend::Mapper& mapper,
                                             const Settings& settings) {
  const SmBudget budget = agree_on_sm_budget(context, team, settings);
  backend::Window window =
      mapper.allocate(team, sizeof(Workspace) + sizeof(MessageState), /*multicast=*/false);
  log(settings, LogLevel::setup, "rank ", team.rank(), ": kernels use up to ",
      budget.largest.blocks, " blocks of ", budget.largest.threads, " threads");

  // No rank may start to spin until all have loaded their kernels.
  std::unique_ptr<backend::Engine> engine;
  team.agree("load the kernels", [&] {
    engine = std::make_unique<Engine>(context, team, health, std::move(window), budget, settings);
  });
  return engine;
}

}  // namespace symmem::gpu
