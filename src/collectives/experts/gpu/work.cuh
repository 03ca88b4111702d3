// How blocks and warps divide a router's work. An *item* is one chunk of one token. In packets a
// block takes every `gridDim.x`th item, and in bulk a `Share` of them. Either way the same block
// has an item on all ranks.
#pragma once

#include <cstddef>

#include "collectives/experts/gpu/chunk.cuh"

namespace symmem::experts::on_gpu {

/// A count that kernels divide by. The host finds its reciprocal.
struct Count {
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for that number.
  SYMMEM_HOST_DEVICE Count(std::size_t count)
      : value(static_cast<unsigned>(count)), reciprocal(~0U / value) {}

  /// The high half of a product with the reciprocal is the quotient, or one less.
  __device__ friend unsigned operator/(unsigned dividend, Count count) {
    const unsigned quotient = __umulhi(dividend, count.reciprocal);
    return quotient + (dividend - quotient * count.value >= count.value ? 1 : 0);
  }

  unsigned value;
  unsigned reciprocal;
};

struct Item {
  __device__ Item(unsigned item, Count chunks)
      : token(item / chunks), chunk(item - token * chunks.value) {}

  unsigned token;
  unsigned chunk;
};

/// A block's items in packets, where each is `passes` jobs, and a warp takes one job at a time.
struct PacketJobs {
  unsigned block;
  unsigned tokens;
  Count chunks;
  Count passes = 1;

  struct Job {
    unsigned index;
    Item item;
    unsigned pass;
  };

  /// This warp's first. It need not exist.
  [[nodiscard]] __device__ Job first() const { return at(warp()); }
  [[nodiscard]] __device__ bool exists(const Job& job) const { return job.item.token < tokens; }

  /// Calls `work(item, pass, fetch(item, pass))` for each of this warp's jobs, given the `fetched`
  /// of its first. False if `work` is.
  template <class Fetched, class Fetch, class Work>
  __device__ __forceinline__ bool run(Fetched fetched, Fetch fetch, Work work) const {
#pragma unroll 1
    for (Job job = first(); exists(job);) {
      if (!work(job.item, job.pass, fetched)) return false;
      job = at(job.index + warps());
      if (exists(job)) fetched = fetch(job.item, job.pass);
    }
    return true;
  }

  /// The same for `work(item, pass)`.
  template <class Work>
  __device__ __forceinline__ bool run(Work work) const {
    return run(
        0, [](Item, unsigned) { return 0; },
        [&](Item item, unsigned pass, int) { return work(item, pass); });
  }

 private:
  /// The leader has the headers to look after, so it gets the last item, and the fewest.
  [[nodiscard]] __device__ Job at(unsigned index) const {
    const unsigned turn = passes.value == 1 ? index : index / passes;
    return {index, Item((turn + 1) * gridDim.x - 1 - block, chunks), index - turn * passes.value};
  }
};

/// The items that fall to one block in bulk. The leader again gets the fewest.
struct Share {
  __device__ Share(unsigned items, unsigned block, Count blocks) {
    const unsigned fewest = items / blocks;
    const unsigned first_long = blocks.value - (items - fewest * blocks.value);
    first = block * fewest + (block - smaller(block, first_long));
    end = first + fewest + (block >= first_long ? 1 : 0);
  }

  /// The tokens that those items are part of.
  [[nodiscard]] __device__ Share tokens(Count chunks) const {
    Share result = *this;
    result.first = first / chunks;
    result.end = first == end ? result.first : (end - 1) / chunks + 1;
    return result;
  }

  /// Calls `work(item, fetch(item))` in one warp for each item. Fetches run a step ahead.
  template <class Fetch, class Work>
  __device__ __forceinline__ void for_each_item(Count chunks, Fetch fetch, Work work) const {
    unsigned index = first + warp();
    if (index >= end) return;
    auto next = fetch(Item(index, chunks));
#pragma unroll 1
    for (; index < end; index += warps()) {
      const auto fetched = next;
      if (index + warps() < end) next = fetch(Item(index + warps(), chunks));
      work(Item(index, chunks), fetched);
    }
  }

  unsigned first;
  unsigned end;
};

/// Calls `work(rank, turn)` in one warp for each rank and each turn below `turns`. Warps take the
/// ranks in rotation, so they stay even when one rank has all the tokens.
template <class Work>
__device__ __forceinline__ void for_each_turn(Count ranks, unsigned turns, Work work) {
#pragma unroll 1
  for (unsigned job = warp(); job < ranks.value * turns; job += warps()) {
    const unsigned turn = job / ranks;
    work(static_cast<int>(job + turn - (job + turn) / ranks * ranks.value), turn);
  }
}

}  // namespace symmem::experts::on_gpu
