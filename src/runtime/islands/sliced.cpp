// The collectives in which every island slices the same message among its ranks, and each rank
// takes only its slice across the network. An all-reduce goes chunk by chunk:
//
//   1. The island reduce-scatters, which leaves each rank its slice of the island's partial result.
//   2. Each byte is folded, in island order, by a rank that holds it: on every island (one-shot),
//   or
//      on one, which then sends the result back (two-shot).
//   3. The island all-gathers.
//
// Islands of different sizes slice differently, so a slice may meet several on another island.
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/islands/collectives.hpp"

namespace symmem::islands {
namespace {

using backend::Call;
using backend::Collective;
using plan::Partition;

Range intersection(Range a, Range b) {
  const std::size_t first = larger(a.offset, b.offset);
  const std::size_t end = smaller(a.offset + a.bytes, b.offset + b.bytes);
  return {first, larger(first, end) - first};
}

/// One part of a message, as each island slices it. Its own ranges count bytes of partial results,
/// and those that it gives out count bytes of the operands.
class Chunk {
 public:
  Chunk(const Context& context, const Call& call, std::size_t bytes)
      : context_(context),
        map_(context.map),
        call_(call),
        growth_(growth(call)),
        bytes_(bytes * growth_),
        mine_(slices(map_.home())[map_.place_of(map_.rank())]) {
    for (int place = 0; place < map_.size_of(map_.home()); ++place) {
      counts_.push_back(slices(map_.home())[place].bytes / size_of(partial_type(call)));
    }
  }

  [[nodiscard]] Range slice_at(int place) const {
    const Range slice = slices(map_.home())[place];
    return {slice.offset / growth_, slice.bytes / growth_};
  }
  [[nodiscard]] Range mine() const { return slice_at(map_.place_of(map_.rank())); }

  /// Steps 1 and 2. Returns where this rank's slice of the result is, on all islands or on `only`
  /// one.
  std::byte* reduce(std::byte* input, std::optional<int> only = {}) const {
    if (growth_ != 1) {
      context_.widen(call_, context_.inbox, input, bytes_ / growth_);
      input = context_.inbox;
    }
    context_.island.reduce_scatter(
        partials(call_, input, bytes_), partials(call_, context_.slice, mine_.bytes),
        on_island(call_,
                  ReduceScatterOptions{.op = context_.partial_op(call_), .counts = counts_}));
    fold_duties(only);
    if (two_shot()) share_duties(only);
    if (growth_ == 1) return context_.slice;
    context_.narrow(call_, context_.inbox, context_.slice, mine().bytes);
    return context_.inbox;
  }

  /// Step 3.
  void all_gather(std::byte* slice, std::byte* output) const {
    context_.island.all_gather(elements(call_, slice, mine().bytes),
                               elements(call_, output, bytes_ / growth_),
                               on_island(call_, AllGatherOptions{.counts = counts_}));
  }

  /// Calls `visit(rank, piece)` for each rank of `island` that holds a piece of `range`. Outside
  /// this class, it is for calls whose data does not grow.
  template <class Visit>
  void for_each_holder(int island, Range range, const Visit& visit) const {
    for (int place = 0; place < map_.size_of(island); ++place) {
      const Range piece = intersection(slices(island)[place], range);
      if (piece.bytes != 0) visit(map_.members(island)[place], piece);
    }
  }

 private:
  [[nodiscard]] bool two_shot() const { return call_.signature.algorithm == Algorithm::two_shot; }
  [[nodiscard]] Partition slices(int island) const {
    return Partition::balanced(bytes_, map_.size_of(island));
  }
  [[nodiscard]] std::byte* at(Range piece) const {
    return context_.slice + (piece.offset - mine_.offset);
  }

  /// What `island` folds of this rank's slice. In a two-shot that is its part of each of the
  /// largest island's slices, the stripes, which gives all its ranks some of the work.
  [[nodiscard]] std::vector<Range> duties(int island, std::optional<int> only) const {
    if (!two_shot())
      return only.value_or(island) == island ? std::vector{mine_} : std::vector<Range>();
    std::vector<Range> duties;
    for (int index = 0; index < map_.largest(); ++index) {
      const Range stripe = Partition::balanced(bytes_, map_.largest())[index];
      const Range part = Partition::balanced(stripe.bytes, map_.islands())[island];
      const Range duty = intersection({stripe.offset + part.offset, part.bytes}, mine_);
      if (duty.bytes != 0) duties.push_back(duty);
    }
    return duties;
  }

  void fold_duties(std::optional<int> only) const {
    Batch batch;
    for (const int island : map_.remote_islands()) {
      for (const Range duty : duties(island, only)) {
        for_each_holder(island, duty,
                        [&](int peer, Range piece) { batch.send(at(piece), piece.bytes, peer); });
      }
    }
    const std::vector<Range> own = duties(map_.home(), only);
    std::byte* inbox = context_.inbox;
    for (const Range duty : own) {
      for (const int island : map_.remote_islands()) {
        for_each_holder(island, duty, [&](int peer, Range piece) {
          batch.receive(inbox + (piece.offset - duty.offset), piece.bytes, peer);
        });
        inbox += round_up(duty.bytes, kLineBytes);
      }
    }
    context_.link.exchange(call_, batch);

    inbox = context_.inbox;
    for (const Range duty : own) {
      const std::size_t stride = round_up(duty.bytes, kLineBytes);
      context_.fold(call_, at(duty), inbox, stride, duty.bytes);
      inbox += stride * map_.remote_islands().size();
    }
  }

  void share_duties(std::optional<int> only) const {
    Batch batch;
    const std::vector<Range> own = duties(map_.home(), only);
    for (const int island : map_.remote_islands()) {
      if (only.value_or(island) == island) {
        for (const Range duty : own) {
          for_each_holder(island, duty,
                          [&](int peer, Range piece) { batch.send(at(piece), piece.bytes, peer); });
        }
      }
      if (only.value_or(map_.home()) != map_.home()) continue;
      for (const Range duty : duties(island, only)) {
        for_each_holder(island, duty, [&](int peer, Range piece) {
          batch.receive(at(piece), piece.bytes, peer);
        });
      }
    }
    context_.link.exchange(call_, batch);
  }

  const Context& context_;
  const plan::IslandMap& map_;
  const Call& call_;
  std::size_t growth_;
  std::size_t bytes_;
  Range mine_;
  std::vector<std::size_t> counts_;
};

/// Calls `visit(chunk, offset)`. The smallest island's slices fit the scratch, and so does all of
/// a chunk that is widened.
template <class Visit>
void for_each_chunk(const Context& context, const Call& call, std::size_t bytes,
                    const Visit& visit) {
  const std::size_t one_shot =
      round_down(kPackBytes / context.map.remote_islands().size(), kLineBytes);
  const std::size_t slice = call.signature.algorithm == Algorithm::one_shot
                                ? smaller(one_shot, kSliceBytes)
                                : kSliceBytes;
  std::size_t step = slice * static_cast<std::size_t>(context.map.smallest());
  if (growth(call) != 1) step = smaller(step, kPackBytes) / growth(call);
  for (std::size_t offset = 0; offset < bytes; offset += step) {
    visit(Chunk(context, call, smaller(step, bytes - offset)), offset);
  }
}

}  // namespace

void all_reduce(const Context& context, const Collective& call, std::size_t bytes) {
  for_each_chunk(context, call, bytes, [&](const Chunk& chunk, std::size_t offset) {
    chunk.all_gather(chunk.reduce(call.input.data + offset), call.output.data + offset);
  });
}

void reduce(const Context& context, const Collective& call, std::size_t bytes, int root) {
  const plan::IslandMap& map = context.map;
  const auto options = on_island<CallOptions>(call);
  for_each_chunk(context, call, bytes, [&](const Chunk& chunk, std::size_t offset) {
    std::byte* result = chunk.reduce(call.input.data + offset, map.island_of(root));
    if (map.island_of(root) != map.home()) return;
    const AnySpan mine = elements(call, result, chunk.mine().bytes);
    if (map.rank() != root) {
      if (mine.count != 0) context.island.send(mine, map.place_of(root), options);
      return;
    }
    std::vector<Recv> slices;
    for (int place = 0; place < map.size_of(map.home()); ++place) {
      const Range piece = chunk.slice_at(place);
      std::byte* to = call.output.data + offset + piece.offset;
      if (place == map.place_of(root)) {
        context.copy(call, to, result, piece.bytes);
      } else if (piece.bytes != 0) {
        slices.push_back({elements(call, to, piece.bytes), place});
      }
    }
    context.island.send_recv({}, slices, options);
  });
}

// The island's own fused call is step 3: each rank gives it one slice of the sums, amid zeros that
// are negative, since adding those changes no value.
void reduce_and_normalize(const Context& context, const Collective& call,
                          const backend::Norm& norm) {
  const std::size_t element = size_of(call.signature.type);
  const std::uint32_t negative_zeros = element == 4 ? 0x8000'0000 : 0x8000'8000;
  const std::size_t step = kPackBytes / (norm.hidden * element) * norm.hidden;
  const std::size_t total = norm.tokens * norm.hidden;

  for (std::size_t first = 0; first < total; first += step) {
    const std::size_t count = smaller(step, total - first);
    const std::size_t skip = first * element;
    context.device.fill32(context.pack, negative_zeros, divide_up(count * element, 4), call.stream);
    for_each_chunk(context, call, count * element, [&](const Chunk& chunk, std::size_t offset) {
      context.copy(call, context.pack + offset + chunk.mine().offset,
                   chunk.reduce(call.input.data + skip + offset), chunk.mine().bytes);
    });

    const DataType type = call.signature.type;
    context.island.all_reduce_rms_norm(
        {.input = {context.pack, count, type},
         .residual = {norm.residual + skip, count, type},
         .weight = {norm.weight, norm.hidden, type},
         .residual_out = {norm.residual_out + skip, count, type},
         .output = {call.output.data + first * size_of(norm.output_type), count, norm.output_type},
         .scale = {norm.scale, norm.scale != nullptr ? 1U : 0U, DataType::float32}},
        on_island(call, RmsNormOptions{.epsilon = norm.epsilon}));
  }
}

// The slices spread from the root's island in a binomial tree.
void broadcast(const Context& context, const Collective& call, std::size_t bytes, int root) {
  const plan::IslandMap& map = context.map;
  const int islands = map.islands();
  const int distance = (map.home() - map.island_of(root) + islands) % islands;
  if (distance == 0) {
    context.island.broadcast(elements(call, call.output.data, bytes), map.place_of(root),
                             on_island<CopyOptions>(call));
  }
  for_each_chunk(context, call, bytes, [&](const Chunk& chunk, std::size_t offset) {
    std::byte* data = call.output.data + offset;
    for (int reached = 1; reached < islands; reached *= 2) {
      Batch batch;
      if (distance < reached && distance + reached < islands) {
        chunk.for_each_holder(
            (map.home() + reached) % islands, chunk.mine(),
            [&](int peer, Range piece) { batch.send(data + piece.offset, piece.bytes, peer); });
      } else if (distance >= reached && distance < 2 * reached) {
        chunk.for_each_holder(
            (map.home() - reached + islands) % islands, chunk.mine(),
            [&](int peer, Range piece) { batch.receive(data + piece.offset, piece.bytes, peer); });
      }
      context.link.exchange(call, batch);
    }
    if (distance != 0) chunk.all_gather(data + chunk.mine().offset, data);
  });
}

}  // namespace symmem::islands
