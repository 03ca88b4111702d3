#include "bootstrap/server.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/progress.hpp"
#include "bootstrap/blame.hpp"
#include "bootstrap/message.hpp"
#include "bootstrap/team.hpp"
#include "os/running_clock.hpp"

namespace symmem::bootstrap {
namespace {

using Clock = os::RunningClock;

/// How many clients without a hello are kept, beyond the ranks that are still expected. More would
/// use up rank 0's descriptors.
constexpr int kMaxSilentClients = 64;

constexpr std::chrono::microseconds kFirstBackOff{100};

/// One rank's attempt to reach rank 0.
class BootstrapClient {
 public:
  BootstrapClient(const Member& member, const std::string& address,
                  const std::function<void()>& check)
      : member_(member), address_(address), check_(check) {}

  ServerReply run() {
    while (true) {
      os::Socket link = connect();
      const os::Packet reply = greet(link);
      if (!reply.bytes.empty()) return parse_reply(reply, std::move(link));
      pause();  // Rank 0 hung up because its attempt had ended. It may make another.
    }
  }

 private:
  /// Rank 0's reply; empty if it hangs up.
  os::Packet greet(const os::Socket& link) {
    if (const uid_t user = link.peer_user(); user != ::geteuid()) {
      give_up(ErrorCode::system, "the socket @", address_, " belongs to another user, uid ", user);
    }
    const Frame hello =
        encode({.kind = Message::Kind::hello, .rank = member_.rank, .size = member_.size});
    while (!link.send(hello.bytes()) && !link.closed_by_peer()) pause();
    return receive(link);
  }

  [[nodiscard]] ServerReply parse_reply(const os::Packet& reply, os::Socket link) const {
    const Message message = decode(reply.bytes);
    if (message.kind == Message::Kind::failure) {
      give_up(message.code, member_.names(0), " refused this process: ", printable(message.text()));
    }
    if (message.kind != Message::Kind::welcome || reply.descriptors.size() != 1) {
      give_up(ErrorCode::mismatch, member_.names(0), " did not reply with a welcome");
    }
    const auto token = Payload{message.payload, nullptr}.as<os::Token>();
    return {Control::map(reply.descriptors[0], token, member_.size), std::move(link)};
  }

  os::Socket connect() {
    while (true) {
      if (std::optional<os::Socket> link = os::Socket::connect(address_)) return *std::move(link);
      pause();
    }
  }

  [[nodiscard]] os::Packet receive(const os::Socket& link) const {
    while (true) {
      os::await_any(std::array{link.get()}, kTick);
      if (std::optional<os::Packet> reply = link.receive(Message::kMaxBytes)) {
        return *std::move(reply);
      }
      check_deadline();
      progress::make();
    }
  }

  void pause() {
    check_deadline();
    progress::make();
    std::this_thread::sleep_for(back_off_);
    back_off_ = std::min<std::chrono::microseconds>(2 * back_off_, kTick);
  }

  void check_deadline() const {
    check_();
    if (Clock::now() - start_ <= member_.timeout) return;
    give_up(ErrorCode::timeout, "waited ", describe_duration(member_.timeout), " for ",
            member_.names(0), ", at the socket @", address_);
  }

  template <class... Parts>
  [[noreturn]] void give_up(ErrorCode code, const Parts&... parts) const {
    throw report_blame(member_, {code, concat(member_, ": joining: ", parts...), 0});
  }

  const Member& member_;
  const std::string& address_;
  const std::function<void()>& check_;
  Clock::time_point start_ = Clock::now();
  std::chrono::microseconds back_off_ = kFirstBackOff;
};

}  // namespace

BootstrapServer::BootstrapServer(const Member& member, const std::string& address,
                                 bool shared_with_other_jobs)
    : member_(member),
      shared_with_other_jobs_(shared_with_other_jobs),
      file_(Control::create_file(member.size)),
      control_(Control::map(file_, os::random_token(), member.size)),
      listener_(address),
      links_(member.size) {}

void BootstrapServer::serve() {
  std::vector<int> sockets{listener_.socket().get()};
  for (const os::Socket& client : clients_) sockets.push_back(client.get());
  os::await_any(sockets, kTick);

  if (std::optional<os::Socket> client = listener_.socket().accept()) {
    clients_.push_back(*std::move(client));
  }
  for (os::Socket& client : clients_) answer(client);
  std::erase_if(clients_, [](const os::Socket& client) { return !client; });
  if (std::ssize(clients_) > member_.size - admitted_ + kMaxSilentClients) {
    clients_.erase(clients_.begin());
  }
}

bool BootstrapServer::hung_up(int rank) const {
  return links_[rank] && links_[rank].closed_by_peer();
}

/// Admits or refuses `client`, and empties it. Does nothing if its hello has not arrived.
void BootstrapServer::answer(os::Socket& client) {
  if (const uid_t user = client.peer_user(); user != ::geteuid()) {
    refuse(client, {ErrorCode::system, concat("it belongs to another user, uid ", user)});
    return;
  }
  const std::optional<os::Packet> hello = client.receive(Message::kMaxBytes + 1);
  if (!hello) return;
  if (client.closed_by_peer()) {  // It gave up, and may connect again.
    client = {};
    return;
  }
  int rank = 0;
  try {
    rank = identify(*hello);
  } catch (const Error& error) {
    refuse(client, error);
    if (!shared_with_other_jobs_)
      fail(error.code(), member_, ": joining: refused a process: ", error.what());
    return;
  }
  if (hung_up(rank)) {
    // That rank has already left this attempt, which must fail. It reconnects for the next one.
    client = {};
  } else {
    admit(rank, std::move(client));
  }
}

void BootstrapServer::admit(int rank, os::Socket client) {
  const Frame welcome = encode({.kind = Message::Kind::welcome,
                                .size = member_.size,
                                .payload = Payload::of(control_->token()).bytes});
  const Clock::time_point start = Clock::now();
  while (!client.send(welcome.bytes(), std::array{file_.get()}) && !client.closed_by_peer()) {
    if (Clock::now() - start > member_.timeout) {
      fail(ErrorCode::system, "this user has too many descriptors in flight (raise ulimit -n)");
    }
    std::this_thread::sleep_for(kFirstBackOff);
  }
  links_[rank] = std::move(client);
  ++admitted_;
}

int BootstrapServer::identify(const os::Packet& hello) const {
  const Message message = decode(hello.bytes);
  if (message.kind != Message::Kind::hello) fail(ErrorCode::mismatch, "it did not say hello");
  if (message.size != member_.size) {
    fail(ErrorCode::mismatch, "its group has ", message.size, " ranks, but rank 0's has ",
         member_.size);
  }
  if (message.rank == 0 || (links_[message.rank] && !hung_up(message.rank))) {
    fail(ErrorCode::mismatch, "another process is already rank ", message.rank);
  }
  return message.rank;
}

void BootstrapServer::refuse(os::Socket& client, const Error& reason) const {
  if (member_.log >= LogLevel::fault) {
    write_log(concat(member_, ": refused a process: ", reason.what()));
  }
  const Frame refusal = encode({.kind = Message::Kind::failure,
                                .code = reason.code(),
                                .size = member_.size,
                                .payload = to_payload(reason.what())});
  (void)client.send(refusal.bytes());
  client = {};
}

ServerReply connect_to_server(const Member& member, const std::string& address,
                              const std::function<void()>& check) {
  return BootstrapClient(member, address, check).run();
}

}  // namespace symmem::bootstrap
