#include "c10d/transport.hpp"

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <symmem/adapter.hpp>

#include "c10d/binding.hpp"
#include "c10d/operation.hpp"
#include "store.hpp"

namespace symmem::pytorch::distributed {
namespace {

using std::chrono::milliseconds;

constexpr int kTagsInLane = 3;
constexpr int kSingleLane = 2;
constexpr int kUnusedTag = 1 << 20;
constexpr std::chrono::years kNever{10};  // gloo's clock runs on while the process is stopped.
constexpr const char* kCauseKey = "fault";

Tensors as_tensors(const MessageBatch::Message& message, c10::Device device) {
  return {at::from_blob(message.data, {static_cast<std::int64_t>(message.bytes)},
                        at::device(device).dtype(at::kByte))};
}

Error overdue(const Membership& membership, const MessageBatch& batch, int peer) {
  return {ErrorCode::timeout,
          c10::str("waited ", batch.timeout.count(), " s on the network for ",
                   membership.name_of(peer)),
          peer};
}

}  // namespace

Transport::Transport(Membership membership, c10::Device device)
    : membership_(std::move(membership)), device_(device) {}

Transport::~Transport() {
  if (nccl_) std::call_once(cut_, [&] { outcome_of([&] { nccl_->shutdown(); }); });
}

bool Transport::takes_gpu_memory() const {
  return device_.is_cuda() && membership_.nccl_between_islands;
}

void Transport::open(const AllGather& all_gather, Timeout timeout) {
  // A store keeps the addresses of earlier groups and attempts, so the keys have a random prefix.
  const std::uint64_t mine = random_number();
  std::vector<std::uint64_t> all(membership_.size);
  all_gather(std::as_bytes(std::span(&mine, 1)), std::as_writable_bytes(std::span(all)));
  store_ = c10::make_intrusive<c10d::PrefixStore>(c10::str("symmem/wire/", all.front()),
                                                  membership_.store);
  const auto make = [&](const char* engine) {
    return make_engine(engine, c10::make_intrusive<c10d::PrefixStore>(engine, store_),
                       membership_.rank, membership_.size, timeout.count());
  };
  gloo_ = make("gloo");
  alarm_.emplace([this] { hang_up(); });
  if (takes_gpu_memory()) {
    nccl_ = make("nccl");
    nccl_->eagerConnectSingleDevice(device_);
  }
}

void Transport::exchange(const MessageBatch& batch, int lane) {
  batch.check();
  try {
    batch.on_gpu ? exchange_on_gpu(batch) : exchange_on_host(batch, lane);
  } catch (const Error& error) {
    cut(error);  // Until then the engine may still use the batch's memory.
    throw;
  }
}

void Transport::send(AnySpan bytes, int peer, Timeout timeout, std::function<void()> check) {
  const MessageBatch::Message message{bytes.data, bytes.count, peer};
  check();
  exchange_on_host({.sends = {&message, 1}, .timeout = timeout, .check = std::move(check)},
                   kSingleLane);
}

void Transport::receive(AnySpan bytes, int peer, Timeout timeout, std::function<void()> check) {
  const MessageBatch::Message message{bytes.data, bytes.count, peer};
  check();
  exchange_on_host({.receives = {&message, 1}, .timeout = timeout, .check = std::move(check)},
                   kSingleLane);
}

void Transport::exchange_on_host(const MessageBatch& batch, int lane) {
  const int tag = lane * kTagsInLane + batch.tag;
  std::vector<std::pair<WorkHandle, int>> works;
  int peer = 0;
  std::optional<Alarm::Timer> timer;
  try {
    // gloo holds a send back until it has heard of the receive, so those go first.
    for (const auto& message : batch.receives) {
      Tensors data = as_tensors(message, at::kCPU);
      peer = message.peer;
      works.emplace_back(gloo_->recv(data, peer, tag), peer);
    }
    for (const auto& message : batch.sends) {
      Tensors data = as_tensors(message, at::kCPU);
      peer = message.peer;
      works.emplace_back(gloo_->send(data, peer, tag), peer);
    }
    for (const auto& [work, other] : works) {
      peer = other;
      timer.emplace(*alarm_, batch.timeout);
      work->wait(kNever);
    }
  } catch (const std::exception&) {
    batch.check();
    throw timer && timer->has_passed() ? overdue(membership_, batch, peer) : explain_break(peer);
  }
}

// Only collectives come here, one at a time, so their messages need no tags.
void Transport::exchange_on_gpu(const MessageBatch& batch) {
  nccl_->startCoalescing();
  for (const auto& message : batch.receives) {
    Tensors data = as_tensors(message, device_);
    nccl_->recv(data, message.peer, 0);
  }
  for (const auto& message : batch.sends) {
    Tensors data = as_tensors(message, device_);
    nccl_->send(data, message.peer, 0);
  }
  const WorkHandle work = nccl_->endCoalescing();

  for (const auto start = running_time(); !work->isCompleted(); std::this_thread::yield()) {
    batch.check();
    if (running_time() - start < batch.timeout) continue;
    throw overdue(membership_, batch,
                  (batch.receives.empty() ? batch.sends : batch.receives).front().peer);
  }
  batch.check();  // An aborted kernel completes too.
  work->wait();
}

// gloo has no abort, but closes all its connections when a wait on an open one times out.
void Transport::hang_up() {
  Tensors never{at::empty({1}, at::kByte)};
  for (int peer = 0; peer < membership_.size; ++peer) {
    if (peer == membership_.rank) continue;
    outcome_of([&] { gloo_->recv(never, peer, kUnusedTag)->wait(milliseconds(1)); });
  }
}

void Transport::cut(const Error& cause) {
  std::call_once(cut_, [&] {
    // The first cause stands. Without a store, peers only see the connection close.
    outcome_of([&] {
      const std::string text =
          c10::str(membership_.name_of(membership_.rank),
                   " left the network: ", to_string(cause.code()), ": ", cause.what());
      store_->compareSet(kCauseKey, std::string(), text);
    });
    hang_up();
    if (nccl_) outcome_of([&] { nccl_->abort(); });
  });
}

Error Transport::explain_break(int peer) const {
  Error error(ErrorCode::peer_lost,
              c10::str("the connection to ", membership_.name_of(peer), " has closed"), peer);
  outcome_of([&] {
    // A rank that timed out has lost its connections a moment before it says why.
    if (!store_->check({kCauseKey})) std::this_thread::sleep_for(milliseconds(200));
    if (!store_->check({kCauseKey})) return;
    error = Error(ErrorCode::aborted, store_->get_to_str(kCauseKey));
  });
  return error;
}

}  // namespace symmem::pytorch::distributed
