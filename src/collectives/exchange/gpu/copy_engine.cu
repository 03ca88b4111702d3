// An all-gather whose data moves by the copy engines. One warp runs at each step between the
// copies.
//
// Copies are queued before the headers can be known, and run even if the call fails. So they touch
// no peer's memory but its staging: each rank copies a chunk to its own, and after a barrier pulls
// the others'. Chunks use the two halves in turn, so that barrier also frees the next chunk's half.

#include <utility>
#include <vector>

#include <symmem/device/session_barrier.cuh>
#include <symmem/device/split_call.cuh>

#include "collectives/exchange/gpu/protocols.hpp"

namespace symmem::exchange {
namespace copy_engine {
namespace {

using namespace device;

struct Step {
  GroupHandle group;
};

__global__ void open_call(const __grid_constant__ Step parameter) {
  const auto& p = grid_constant(parameter);
  const Session session(p.group);
  if (!session) return;
  session.announce();
  begin_split_call(p.group);
  static_cast<void>(session.check_signature());
}

__global__ void publish_chunk(const __grid_constant__ Step parameter) {
  const auto& p = grid_constant(parameter);
  if (!nobody_gave_up(p.group)) return;
  static_cast<void>(SessionBarrier(p.group, 0).arrive_and_wait(std::memory_order_acq_rel));
}

__global__ void close_call(const __grid_constant__ Step parameter) {
  const auto& p = grid_constant(parameter);
  if (!nobody_gave_up(p.group)) return;
  SessionBarrier barrier(p.group, 0);
  if (!Block::all(barrier.release_staging())) return;
  end_split_call(p.group);
}

}  // namespace
}  // namespace copy_engine

Protocol load_copy_engine(const gpu::Launcher& launcher, std::vector<std::byte*> staging) {
  using copy_engine::Step;
  const gpu::Kernel open = launcher.load(&copy_engine::open_call);
  const gpu::Kernel publish = launcher.load(&copy_engine::publish_chunk);
  const gpu::Kernel close = launcher.load(&copy_engine::close_call);

  return [=, staging = std::move(staging)](const backend::Collective& call,
                                           const plan::Exchange& exchange) {
    constexpr std::size_t kChunk = kStagingBytes / 2;
    const int rank = launcher.group.rank;
    const int ranks = launcher.group.size;
    const auto copy = [&](std::byte* to, const std::byte* from, std::size_t bytes) {
      if (bytes != 0 && to != from) launcher.context->copy(to, from, bytes, call.stream);
    };

    launcher.launch(open, launcher.spread(0), call, Step{});
    const Range own = exchange.places[rank];
    for (std::size_t done = 0; done < exchange.places.longest; done += kChunk) {
      const std::size_t half = done % kStagingBytes;
      copy(staging[rank] + half, call.input.data + done, own.part(done, kChunk).bytes);
      launcher.launch(publish, launcher.spread(0), call, Step{});
      for (int step = 1; step < ranks; ++step) {
        const int peer = (rank + step) % ranks;
        const Range chunk = exchange.places[peer].part(done, kChunk);
        copy(call.output.data + chunk.offset, staging[peer] + half, chunk.bytes);
      }
    }
    copy(call.output.data + own.offset, call.input.data, own.bytes);
    launcher.launch(close, launcher.spread(0), call, Step{});
  };
}

}  // namespace symmem::exchange
