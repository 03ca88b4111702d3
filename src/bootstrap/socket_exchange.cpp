#include <array>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "bootstrap/descriptor_exchange.hpp"
#include "bootstrap/message.hpp"
#include "bootstrap/wait.hpp"

namespace symmem::bootstrap {
namespace {

constexpr std::string_view kPassing = "passing descriptors";
constexpr std::chrono::microseconds kBackOff{200};

static_assert(kMaxHostRanks <= os::Socket::kMaxDescriptors);

class SocketExchange final : public DescriptorExchange {
 public:
  SocketExchange(SharedHealth& health, std::vector<os::Socket> links)
      : health_(health), member_(health.member()), links_(std::move(links)) {}

  void submit(std::uint64_t round, const SharedDescriptor& descriptor) override {
    if (member_.rank == 0) {
      own_ = descriptor;
    } else {
      send(0, round, std::array{descriptor->get()});
    }
  }

  std::vector<SharedDescriptor> collect(std::uint64_t round, const RankSet& senders) override {
    if (member_.rank != 0) return receive(0, round, senders.count());

    std::vector<SharedDescriptor> descriptors;
    std::vector<int> numbers;
    for (int rank = 0; rank < member_.size; ++rank) {
      if (!senders[rank]) continue;
      descriptors.push_back(rank == 0 ? own_ : receive(rank, round, 1).at(0));
      numbers.push_back(descriptors.back()->get());
    }
    for (int rank = 1; rank < member_.size; ++rank) send(rank, round, numbers);
    return descriptors;
  }

  void finish() noexcept override { own_.reset(); }

 private:
  /// Whether `peer` has finished with the descriptors of `round`, successfully or not.
  [[nodiscard]] bool moved_on(int peer, std::uint64_t round) const {
    return health_.control().slot(peer).round.load() > round;
  }

  /// The kernel lets a user have only `ulimit -n` descriptors in flight, and 128 ranks need 16,384
  /// a round. So rank 0 sends as fast as the others receive.
  void send(int peer, std::uint64_t round, std::span<const int> numbers) {
    const Frame frame = encode({.kind = Message::Kind::descriptors,
                                .rank = member_.rank,
                                .size = member_.size,
                                .round = round});
    const auto missing = [&] {
      const bool done = moved_on(peer, round) || links_[peer].send(frame.bytes(), numbers);
      return RankSet().set(peer, !done);
    };
    await(health_, kPassing, missing, [] { std::this_thread::sleep_for(kBackOff); });
  }

  std::vector<SharedDescriptor> receive(int peer, std::uint64_t round, std::size_t count) {
    std::optional<os::Packet> packet;
    const auto missing = [&] {
      const bool last_chance = moved_on(peer, round);
      packet = try_receive(peer, round);
      return RankSet().set(peer, !packet && !last_chance);
    };
    await(health_, kPassing, missing,
          [&] { os::await_any(std::array{links_[peer].get()}, kTick); });
    if (!packet) return {};

    if (packet->descriptors.size() != count) {
      fail(ErrorCode::mismatch, "rank ", peer, " sent ", packet->descriptors.size(),
           " descriptors, not ", count);
    }
    std::vector<SharedDescriptor> descriptors;
    for (os::Descriptor& descriptor : packet->descriptors) {
      descriptors.push_back(std::make_shared<const os::Descriptor>(std::move(descriptor)));
    }
    return descriptors;
  }

  /// Skips the packets that a failed round left in the socket.
  [[nodiscard]] std::optional<os::Packet> try_receive(int peer, std::uint64_t round) const {
    while (true) {
      std::optional<os::Packet> packet = links_[peer].receive(Message::kMaxBytes);
      if (!packet || packet->bytes.empty()) return std::nullopt;
      if (decode(packet->bytes).round == round) return packet;
    }
  }

  SharedHealth& health_;
  const Member& member_;
  std::vector<os::Socket> links_;
  SharedDescriptor own_;
};

}  // namespace

std::unique_ptr<DescriptorExchange> make_socket_exchange(SharedHealth& health,
                                                         std::vector<os::Socket> links) {
  return std::make_unique<SocketExchange>(health, std::move(links));
}

}  // namespace symmem::bootstrap
