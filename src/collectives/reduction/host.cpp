// All-reduce, reduce, reduce-scatter and two-shot broadcast, as one pipeline:
//
//     stage chunk 0 | fold 0, stage 1 | collect 0, fold 1, stage 2 | ... | collect the last
//
// Each `|` is a step. Sources stage each owner's chunk in that owner's cell. An owner folds its
// chunk and, in a two-shot, leaves the result for the destinations to collect: in the cells that it
// has just read, or else in its own. Symmetric inputs need no staging, and symmetric outputs no
// collecting. With both, a call of any size is: step, fold the slice straight into every output,
// step.
#include "collectives/reduction/host.hpp"

#include <array>
#include <cstring>

#include <symmem/limits.hpp>

#include "backend/host/protocols/simd/float_mode.hpp"
#include "collectives/reduction/form.hpp"

namespace symmem::reduction {
namespace {

/// Folds a tile at a time into the first destination, and copies it from there to the others.
void fold_and_copy(host::FoldLoop loop, const host::Fold& job) {
  constexpr std::size_t kTile = 32 * kKiB;
  std::array<const std::byte*, kMaxHostRanks> sources;
  for (std::size_t done = 0; done < job.bytes; done += kTile) {
    const std::size_t bytes = smaller(kTile, job.bytes - done);
    std::byte* const tile = job.destinations[0] + done;
    for (int index = 0; index < job.source_count; ++index)
      sources[index] = job.sources[index] + done;
    loop({sources.data(), &tile, job.source_count, 1, bytes});
    for (int index = 1; index < job.destination_count; ++index) {
      std::memcpy(job.destinations[index] + done, tile, bytes);
    }
  }
}

void run_fold(host::FoldLoop loop, const host::Fold& job) {
  constexpr std::size_t kWorthCopying = 16 * kKiB;
  if (job.bytes >= kWorthCopying && job.destination_count > 1 && !job.bypass_cache &&
      host::copies_beat_stores()) {
    fold_and_copy(loop, job);
  } else {
    loop(job);
  }
}

class Pipeline {
 public:
  Pipeline(host::Engine& engine, const Operand& input, const Operand& output,
           const plan::Reduction& plan)
      : lockstep_(engine.lockstep()),
        loops_(engine.loops()),
        loop_(engine.loops().fold(plan.type, plan.op)),
        input_(input),
        output_(output),
        plan_(plan),
        rank_(lockstep_.rank()),
        sliced_(plan.slices.stride != 0 || plan.slices.bounds != nullptr),
        cells_(lockstep_.cells(plan.longest(), sliced_)),
        chunk_bytes_(cells_.bytes) {}

  /// `staged`: no rank offers its operands, wherever they lie.
  void run(bool staged) {
    open(staged);
    const bool stages = access_.inputs == nullptr;
    const bool collects = plan_.delivers() && access_.outputs == nullptr;
    if (!stages && !collects) chunk_bytes_ = plan_.longest();

    for (std::size_t done = 0; done < plan_.longest(); done += chunk_bytes_) {
      const bool more = done + chunk_bytes_ < plan_.longest();
      access_.outputs != nullptr ? fold_into_peers(done) : fold(done, chunk_bytes_);
      if (more && stages) stage(done + chunk_bytes_);
      if (more || !stages || plan_.delivers()) lockstep_.step();
      if (collects && receives(rank_)) collect(done);
    }
  }

 private:
  /// A rank whose input peers will not read stages at once. Only a mix of kinds costs a step.
  void open(bool staged) {
    host::Offer offer;
    if (!staged && !cells_.beside_flag) offer = {&input_, plan_.delivers() ? &output_ : nullptr};
    offer.staged = offer.input == nullptr || input_.buffer == 0;

    if (offer.staged) stage(0);
    access_ = lockstep_.open(offer);
    if (access_.inputs == nullptr && !access_.staged) {
      stage(0);
      lockstep_.step();
    }
  }

  /// Calls `visit(offset in the input, offset in the chunk, bytes)` for each row's part of up to
  /// `limit` bytes that start `done` bytes into `owner`'s result.
  template <class Visit>
  void for_each_run(int owner, std::size_t done, std::size_t limit, const Visit& visit) const {
    const Range slice = plan_.slice(owner);
    const std::size_t bytes = Range{0, slice.bytes * plan_.rows}.part(done, limit).bytes;
    if (bytes == 0) return;

    std::size_t row = plan_.rows == 1 ? 0 : done / slice.bytes;
    std::size_t skip = done - row * slice.bytes;
    for (std::size_t position = 0; position < bytes; ++row, skip = 0) {
      const Range run = slice.part(skip, bytes - position);
      visit(row * plan_.slices.total + run.offset, position, run.bytes);
      position += run.bytes;
    }
  }

  void stage(std::size_t done) const {
    if (!plan_.sources.contains(rank_)) return;
    for (int owner = plan_.owners.first; owner < plan_.owners.end(); ++owner) {
      if (owner == rank_) continue;
      std::byte* cell = lockstep_.outbox(cells_, owner);
      for_each_run(owner, done, chunk_bytes_,
                   [&](std::size_t offset, std::size_t position, std::size_t bytes) {
                     loops_.claim(cell + position, bytes);
                     std::memcpy(cell + position, input_.data + offset, bytes);
                   });
      if (!sliced_) return;
    }
  }

  void fold_into_peers(std::size_t done) const {
    // A staged chunk is one piece, since folding starts at the beginning of the cells.
    const std::size_t piece = access_.inputs != nullptr ? 256 * kKiB : chunk_bytes_;
    const host::Waiter::Writing writing(lockstep_.waiter());
    for (std::size_t part = 0; part < chunk_bytes_; part += piece) {
      lockstep_.waiter().require_healthy();
      fold(done + part, smaller(piece, chunk_bytes_ - part));
    }
  }

  void fold(std::size_t done, std::size_t limit) const {
    for_each_run(rank_, done, limit,
                 [&](std::size_t offset, std::size_t position, std::size_t bytes) {
                   std::array<const std::byte*, kMaxHostRanks> sources;
                   for (int index = 0; index < plan_.sources.count; ++index) {
                     const int source = plan_.sources.first + index;
                     if (source == rank_) {
                       sources[index] = input_.data + offset;
                     } else if (access_.inputs != nullptr) {
                       sources[index] = access_.inputs[source] + offset;
                     } else {
                       sources[index] = lockstep_.inbox(source, cells_, rank_) + position;
                     }
                   }

                   std::array<std::byte*, kMaxHostRanks> destinations;
                   int count = 0;
                   if (!plan_.delivers()) {
                     destinations[count++] = output_.data + done + position;
                   } else if (access_.outputs == nullptr && !replies()) {
                     if (receives(rank_)) destinations[count++] = output_.data + offset;
                     destinations[count++] = lockstep_.outbox(cells_, rank_) + position;
                   } else {
                     for (int distance = 0; distance < lockstep_.size(); ++distance) {
                       const int peer = lockstep_.neighbour(distance);
                       if (receives(peer)) destinations[count++] = target(peer, offset, position);
                     }
                   }
                   run_fold(loop_, {sources.data(), destinations.data(), plan_.sources.count, count,
                                    bytes, bypasses_cache()});
                 });
  }

  /// Where `peer` gets a result, if each gets its own.
  [[nodiscard]] std::byte* target(int peer, std::size_t offset, std::size_t position) const {
    if (access_.outputs != nullptr) return access_.outputs[peer] + offset;
    return peer == rank_ ? output_.data + offset : lockstep_.inbox(peer, cells_, rank_) + position;
  }

  void collect(std::size_t done) const {
    for (int distance = 1; distance < lockstep_.size(); ++distance) {
      const int owner = lockstep_.neighbour(distance);
      const Range chunk = plan_.slice(owner).part(done, chunk_bytes_);
      if (chunk.bytes == 0) continue;
      const std::byte* result =
          replies() ? lockstep_.reply(cells_, owner) : lockstep_.inbox(owner, cells_, owner);
      std::memcpy(output_.data + chunk.offset, result, chunk.bytes);
    }
  }

  /// Whether results go back in the cells that brought the inputs. Each line then moves between two
  /// cores that both read it and write it, and neither has to take it from the other just to write.
  [[nodiscard]] bool replies() const {
    constexpr std::size_t kWorthACopyEach = 2 * kKiB;
    return access_.inputs == nullptr && plan_.sources.count == lockstep_.size() &&
           cells_.bytes >= kWorthACopyEach;
  }

  /// Saves reading each line of a large output before it is overwritten. In place it has been read
  /// already, and an outbox is about to be.
  [[nodiscard]] bool bypasses_cache() const {
    constexpr std::size_t kBeyondCache = 8 * kMiB;
    return access_.outputs != nullptr && plan_.slices.total >= kBeyondCache &&
           input_.data != output_.data;
  }

  /// The root of a broadcast has the result already.
  [[nodiscard]] bool receives(int rank) const {
    const bool broadcasts = plan_.sources.count < lockstep_.size() && plan_.sources.contains(rank);
    return plan_.destinations.contains(rank) && !broadcasts;
  }

  host::Lockstep& lockstep_;
  const host::Loops& loops_;
  host::FoldLoop loop_;
  const Operand& input_;
  const Operand& output_;
  const plan::Reduction& plan_;
  int rank_;
  bool sliced_;  // Otherwise all owners fold the same bytes, and share one cell.
  host::Cells cells_;
  std::size_t chunk_bytes_;
  host::Access access_;
};

class HostForm final : public Form {
 public:
  explicit HostForm(host::Engine& engine) : engine_(engine) {}

  void run(const backend::Collective& call, const plan::Reduction& plan) override {
    const host::Lockstep::Turn turn(engine_.lockstep(), call);
    const host::StandardFloatMode mode;
    run_on_host(engine_, call.signature.kernel, call.input, call.output, plan);
  }

 private:
  host::Engine& engine_;
};

}  // namespace

void run_on_host(host::Engine& engine, plan::KernelId kernel, const Operand& input,
                 const Operand& output, const plan::Reduction& plan) {
  Pipeline(engine, input, output, plan).run(is_staged(kernel));
}

const backend::Recipe<host::Engine> kHostRecipe = backend::Recipe<host::Engine>::of<HostForm>();

}  // namespace symmem::reduction
