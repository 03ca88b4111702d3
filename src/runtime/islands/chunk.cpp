#include "runtime/islands/chunk.hpp"

namespace symmem::islands {

Chunk::Chunk(const Resources& resources, const backend::Call& call, std::size_t bytes)
    : resources_(resources),
      map_(resources.map),
      call_(call),
      growth_(growth(call)),
      bytes_(bytes * growth_),
      mine_(slices(map_.home())[map_.place_of(map_.rank())]) {
  for (int place = 0; place < map_.size_of(map_.home()); ++place) {
    counts_.push_back(slices(map_.home())[place].bytes / size_of(partial_type(call)));
  }
}

std::byte* Chunk::reduce(std::byte* input, std::optional<int> only) const {
  if (growth_ != 1) {
    resources_.widen(call_, resources_.scratch.inbox, input, operand_bytes());
    input = resources_.scratch.inbox;
  }
  resources_.island.reduce_scatter(
      partials(call_, input, bytes_), partials(call_, resources_.scratch.slice, mine_.bytes),
      on_island(call_,
                ReduceScatterOptions{.op = resources_.partial_op(call_), .counts = counts_}));
  fold_duties(only);
  if (two_shot()) share_duties(only);
  if (growth_ == 1) return resources_.scratch.slice;
  resources_.narrow(call_, resources_.scratch.inbox, resources_.scratch.slice, mine().bytes);
  return resources_.scratch.inbox;
}

void Chunk::all_gather(std::byte* slice, std::byte* output) const {
  resources_.island.all_gather(elements(call_, slice, mine().bytes),
                               elements(call_, output, operand_bytes()),
                               on_island(call_, AllGatherOptions{.counts = counts_}));
}

// The slices differ in length, which `Group::gather` does not allow.
void Chunk::gather(std::byte* slice, std::byte* output, int root) const {
  const bool is_root = map_.rank() == root;
  const std::vector<std::size_t> none(counts_.size());
  std::vector<std::size_t> send = none;
  send[map_.place_of(root)] = counts_[map_.place_of(map_.rank())];
  resources_.island.all_to_all_uneven(
      elements(call_, slice, mine().bytes), elements(call_, output, is_root ? operand_bytes() : 0),
      HostCounts{send, is_root ? counts_ : none}, on_island<CopyOptions>(call_));
}

Range Chunk::intersection(Range a, Range b) {
  const std::size_t first = larger(a.offset, b.offset);
  const std::size_t end = smaller(a.offset + a.bytes, b.offset + b.bytes);
  return {first, larger(first, end) - first};
}

std::vector<Range> Chunk::duties(int island, std::optional<int> only) const {
  if (!two_shot()) {
    return only.value_or(island) == island ? std::vector{mine_} : std::vector<Range>();
  }
  std::vector<Range> duties;
  for (int index = 0; index < map_.largest(); ++index) {
    const Range stripe = plan::Partition::balanced(bytes_, map_.largest())[index];
    const Range part = plan::Partition::balanced(stripe.bytes, map_.islands())[island];
    const Range duty = intersection({stripe.offset + part.offset, part.bytes}, mine_);
    if (duty.bytes != 0) duties.push_back(duty);
  }
  return duties;
}

void Chunk::fold_duties(std::optional<int> only) const {
  Batch batch;
  for (const int island : map_.remote_islands()) {
    for (const Range duty : duties(island, only)) {
      for_each_holder(island, duty,
                      [&](int peer, Range piece) { batch.send(at(piece), piece.bytes, peer); });
    }
  }
  const std::vector<Range> own = duties(map_.home(), only);
  std::byte* inbox = resources_.scratch.inbox;
  for (const Range duty : own) {
    for (const int island : map_.remote_islands()) {
      for_each_holder(island, duty, [&](int peer, Range piece) {
        batch.receive(inbox + (piece.offset - duty.offset), piece.bytes, peer);
      });
      inbox += round_up(duty.bytes, kLineBytes);
    }
  }
  resources_.link.exchange(call_, batch);

  inbox = resources_.scratch.inbox;
  for (const Range duty : own) {
    const std::size_t stride = round_up(duty.bytes, kLineBytes);
    resources_.fold(call_, at(duty), inbox, stride, duty.bytes);
    inbox += stride * map_.remote_islands().size();
  }
}

void Chunk::share_duties(std::optional<int> only) const {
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
      for_each_holder(island, duty,
                      [&](int peer, Range piece) { batch.receive(at(piece), piece.bytes, peer); });
    }
  }
  resources_.link.exchange(call_, batch);
}

}  // namespace symmem::islands
