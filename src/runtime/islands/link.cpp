#include "runtime/islands/link.hpp"

#include <algorithm>
#include <any>
#include <thread>
#include <utility>

#include <symmem/arithmetic.hpp>
#include "base/immortal.hpp"
#include "base/progress.hpp"

namespace symmem::islands {
namespace {

/// Enough for a round of any hierarchical collective.
constexpr std::size_t kStagingBytes = 16 * kMiB;
constexpr std::size_t kWorkspaceBytes = 64 * kKiB;

/// A network cannot always withdraw a message, so memory that it may still use is never released.
void abandon(std::any memory) {
  struct Abandoned {
    std::mutex mutex;
    std::vector<std::any> all;
  };
  auto& abandoned = immortal<Abandoned>();
  const std::scoped_lock lock(abandoned.mutex);
  abandoned.all.push_back(std::move(memory));
}

/// A network may keep memory that it is given registered with its card, which would not see new
/// pages at the same address. So a suspend leaves such scratch alone.
std::shared_ptr<runtime::Buffer> allocate_scratch(const Group& island, std::size_t bytes,
                                                  bool exposed) {
  return runtime::Group::of(island).allocate_scratch(bytes, {0, bytes}, /*suspendable=*/!exposed);
}

Tag tag_of(const backend::Call& call) {
  return is_collective(call.signature.operation) ? Tag::collective : Tag::transfer;
}

}  // namespace

Batch Batch::all_gather(int rank, std::span<const int> ranks, std::span<const std::byte> mine,
                        std::span<std::byte> all) {
  Batch batch;
  for (std::byte* part = all.data(); const int peer : ranks) {
    if (peer == rank) {
      std::ranges::copy(mine, part);
    } else {
      batch.send(mine.data(), mine.size(), peer);
      batch.receive(part, mine.size(), peer);
    }
    part += mine.size();
  }
  return batch;
}

Link::Link(Network network, const Group& island, std::size_t scratch_bytes, const Relay& relay,
           Waits& waits)
    : network_(std::move(network)),
      device_(island.device()),
      scratch_(allocate_scratch(island, scratch_bytes, /*exposed=*/!stages())),
      relay_(relay),
      waits_(waits),
      staging_{MemoryKind::pinned_host, kStagingBytes},
      workspaces_{MemoryKind::device, kWorkspaceBytes} {
  if (stages()) give_back(staging_, device_.allocate(kStagingBytes, staging_.kind));
  give_back(workspaces_, device_.allocate(kWorkspaceBytes, workspaces_.kind));
}

bool Link::stages() const {
  return device_.kind() != DeviceKind::cpu && !network_.takes_gpu_memory;
}

void Link::exchange(const backend::Call& call, const Batch& batch) {
  if (batch.sends.empty() && batch.receives.empty()) return;
  stages() ? exchange_through_host(call, batch) : exchange_in_place(call, batch);
}

void Link::exchange_in_place(const backend::Call& call, const Batch& batch) {
  drain(call);
  try {
    run(tag_of(call), call.timeout, batch, /*on_gpu=*/device_.kind() != DeviceKind::cpu, &call);
  } catch (...) {
    abandon(scratch_);
    throw;
  }
}

void Link::drain(const backend::Call& call) const {
  if (device_.kind() != DeviceKind::cpu) {
    for (const Stream stream = device_.borrow_stream(call.stream); !stream.query();) {
      relay_.check();
      progress::make();
      std::this_thread::yield();
    }
  }
  relay_.check();
}

void Link::copy_now(const backend::Call& call, void* to, const void* from,
                    std::size_t bytes) const {
  if (bytes == 0) return;
  drain(call);
  device_.copy(to, from, bytes, call.stream);
  drain(call);
}

void Link::abandon_if_exposed(std::any memory) const {
  if (!stages()) abandon(std::move(memory));
}

void Link::with_workspace(const backend::Call& call, std::size_t bytes,
                          const std::function<void(std::byte*)>& body) {
  Memory workspace = take(workspaces_, call, bytes);
  try {
    body(static_cast<std::byte*>(workspace.data()));
    drain(call);
  } catch (...) {
    abandon_if_exposed(workspace);
    throw;
  }
  give_back(workspaces_, std::move(workspace));
}

void Link::run(Tag tag, Timeout timeout, const Batch& batch, bool on_gpu, const backend::Call* call,
               const std::function<void()>& check) {
  std::vector<int> peers;
  peers.reserve(batch.sends.size() + batch.receives.size());
  for (const auto& message : batch.sends) peers.push_back(message.peer);
  for (const auto& message : batch.receives) peers.push_back(message.peer);
  const Waits::Exchange shown(waits_, std::move(peers), tag == Tag::transfer ? call : nullptr);
  network_.exchange({.sends = batch.sends,
                     .receives = batch.receives,
                     .tag = static_cast<int>(tag),
                     .on_gpu = on_gpu,
                     .timeout = timeout,
                     .check = check ? check : [this] { relay_.check(); }});
}

void Link::exchange_through_host(const backend::Call& call, const Batch& batch) {
  Batch staged = batch;
  const auto for_each_message = [&](const auto& visit) {
    for (auto& message : staged.sends) visit(message);
    for (auto& message : staged.receives) visit(message);
  };
  std::size_t bytes = 0;
  for_each_message([&](const auto& message) { bytes += message.bytes; });
  Memory staging = take(staging_, call, bytes);
  auto* next = static_cast<std::byte*>(staging.data());
  for_each_message(
      [&](auto& message) { message.data = std::exchange(next, next + message.bytes); });

  const auto copy = [&](const auto& to, const auto& from) {
    for (std::size_t index = 0; index < to.size(); ++index) {
      device_.copy(to[index].data, from[index].data, to[index].bytes, call.stream);
    }
    drain(call);
  };
  copy(staged.sends, batch.sends);
  try {
    run(tag_of(call), call.timeout, staged, /*on_gpu=*/false, &call);
  } catch (...) {
    abandon(staging);
    throw;
  }
  copy(batch.receives, staged.receives);
  give_back(staging_, std::move(staging));
}

Memory Link::take(Pool& pool, const backend::Call& call, std::size_t bytes) {
  if (const std::scoped_lock lock(pools_mutex_); bytes <= pool.usual_bytes && !pool.idle.empty()) {
    Memory memory = std::move(pool.idle.back());
    pool.idle.pop_back();
    return memory;
  }
  drain(call);  // Or the allocation would wait for the stream, and not drive the network.
  return device_.allocate(larger(bytes, pool.usual_bytes), pool.kind);
}

void Link::give_back(Pool& pool, Memory memory) {
  if (memory.size() > pool.usual_bytes) return;
  const std::scoped_lock lock(pools_mutex_);
  pool.idle.push_back(std::move(memory));
}

}  // namespace symmem::islands
