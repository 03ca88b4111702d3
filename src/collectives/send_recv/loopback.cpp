#include "collectives/send_recv/loopback.hpp"

#include <chrono>
#include <thread>
#include <utility>

#include "backend/incident.hpp"
#include "base/concat.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "os/running_clock.hpp"

namespace symmem::send_recv {

using backend::Call;
using backend::Message;

void check_label(const Message& receive, std::uint64_t label, const RankNames& names) {
  const std::uint64_t expected = message_label(receive);
  if (label == expected) return;
  throw Error(ErrorCode::mismatch,
              concat("expected ", backend::describe_message(expected), ", but ",
                     names(receive.peer), " sent ", backend::describe_message(label)),
              receive.peer);
}

void Loopback::run(const Call& call, Messages sends, Messages receives) {
  for (const Message& receive : receives) {
    if (const std::optional<Kept> kept = sends.empty() ? await(call) : take()) {
      check_label(receive, kept->label, resources_.link.names());
      resources_.link.copy_now(call, receive.data, kept->data.data(), receive.bytes);
    } else {
      check_label(receive, message_label(sends.front()), resources_.link.names());
      resources_.copy(call, receive.data, sends.front().data, receive.bytes);
      sends = sends.subspan(1);
    }
  }
  for (const Message& send : sends) keep(call, send);
}

void Loopback::keep(const Call& call, const Message& send) {
  resources_.link.drain(call);  // Or the allocation would wait for the stream.
  Memory data = resources_.island.device().allocate(larger(send.bytes, std::size_t{1}));
  resources_.link.copy_now(call, data.data(), send.data, send.bytes);
  const std::scoped_lock lock(mutex_);
  kept_.push_back({message_label(send), std::move(data)});
}

std::optional<Loopback::Kept> Loopback::take() {
  const std::scoped_lock lock(mutex_);
  if (kept_.empty()) return std::nullopt;
  Kept oldest = std::move(kept_.front());
  kept_.pop_front();
  return oldest;
}

Loopback::Kept Loopback::await(const Call& call) {
  const auto deadline = os::RunningClock::now() + call.timeout;
  while (true) {
    if (std::optional<Kept> kept = take()) return std::move(*kept);
    resources_.link.drain(call);  // Throws once the group has failed.
    if (os::RunningClock::now() > deadline) {
      throw Error(ErrorCode::timeout,
                  concat("waited ", describe_duration(call.timeout), " for a message from itself"),
                  resources_.map.rank());
    }
    progress::make();
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

}  // namespace symmem::send_recv
