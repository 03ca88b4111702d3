#include "bootstrap/local_team.hpp"

#include <utility>

#include "bootstrap/phase.hpp"
#include "bootstrap/wait.hpp"

namespace symmem::bootstrap {
namespace {

class LocalTeam final : public Team {
 public:
  LocalTeam(SharedHealth& health, std::unique_ptr<DescriptorExchange> descriptors)
      : health_(health), control_(health.control()), descriptors_(std::move(descriptors)) {}

  [[nodiscard]] int rank() const noexcept override { return health_.member().rank; }
  [[nodiscard]] int size() const noexcept override { return health_.member().size; }
  [[nodiscard]] bool spans_machines() const noexcept override { return false; }

  std::vector<Payload> gather(std::string_view name,
                              const std::function<Payload()>& step) override {
    if (const std::optional<Error> fault = health_.error()) throw Error(*fault);
    const Phase phase(health_.member(), name, [&] {
      Payload payload = step();
      if (payload.descriptor) descriptors_->submit(round_ + 1, payload.descriptor);
      return payload;
    });
    const std::vector<Message> reports = exchange(phase);
    const RankSet senders = control_.ranks_where(
        [&](int rank) { return reports[rank].kind == Message::Kind::result_with_descriptor; });
    if (senders.none()) return phase.conclude(reports);

    // Descriptors are collected even if a step failed, or they would stay in a socket and pin their
    // memory. Collecting can fail on one rank alone, so it is a phase of its own.
    std::vector<SharedDescriptor> descriptors;
    const Phase delivery(health_.member(), name, [&] {
      descriptors = descriptors_->collect(round_, senders);
      return Payload{};
    });
    const std::vector<Message> receipts = exchange(delivery);
    descriptors_->finish();
    std::vector<Payload> payloads = phase.conclude(reports);
    (void)delivery.conclude(receipts);
    for (std::size_t rank = 0, next = 0; rank < payloads.size(); ++rank) {
      if (senders[rank]) payloads[rank].descriptor = descriptors.at(next++);
    }
    return payloads;
  }

 private:
  std::vector<Message> exchange(const Phase& phase) {
    const std::uint64_t round = ++round_;
    RankSlot& slot = health_.own_slot();
    slot.posts[round % 2] = encode(phase.report());
    // Sequentially consistent, so the last rank to post sees that it is the last, and rings.
    slot.round.store(round);
    const Missing missing = [&] {
      return control_.ranks_where(
          [&](int rank) { return control_.slot(rank).round.load() < round; });
    };
    if (missing().none()) control_.common().setup_doorbell.ring();

    bool all_came = true;
    try {
      CallOrder::Check order(health_.call_order(), phase.report().phase, health_.names());
      await(health_, phase.report().phase, missing, [&] {
        if (const std::optional<Fault> fault = order.mismatch_with(missing())) {
          throw health_.fail(*fault);
        }
        sleep_while_missing(health_, missing);
      });
    } catch (const Error&) {
      all_came = false;
    }
    if (!settle(round, all_came)) {
      phase.rethrow();  // This rank's own mistake matters more to it than a peer's absence.
      throw Error(*health_.error());
    }
    std::vector<Message> reports;
    reports.reserve(size());
    for (int rank = 0; rank < size(); ++rank) {
      reports.push_back(decode(control_.slot(rank).posts[round % 2].bytes()));
    }
    return reports;
  }

  /// Decides whether `round` completed. The first rank to stop waiting decides for all, because a
  /// late rank may post just as another times out. A rank that timed out has already failed the
  /// group.
  bool settle(std::uint64_t round, bool all_came) {
    std::uint64_t verdict = 2 * (round - 1);
    const std::uint64_t mine = verdict + (all_came ? 2 : 1);
    if (control_.common().verdict.compare_exchange_strong(verdict, mine)) return all_came;
    return verdict >= 2 * round;
  }

  SharedHealth& health_;
  Control& control_;
  std::unique_ptr<DescriptorExchange> descriptors_;
  std::uint64_t round_ = 0;
};

}  // namespace

std::unique_ptr<Team> make_local_team(SharedHealth& health,
                                      std::unique_ptr<DescriptorExchange> descriptors) {
  return std::make_unique<LocalTeam>(health, std::move(descriptors));
}

}  // namespace symmem::bootstrap
