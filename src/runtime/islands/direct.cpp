// The collectives in which no byte goes to two ranks, so that an island has no traffic to save.
// They pass to the network.
#include <cstdint>
#include <vector>

#include "base/fail.hpp"
#include "runtime/islands/collectives.hpp"

namespace symmem::islands {
namespace {

using backend::Collective;

/// The pieces that `counts` cut an operand into, back to back.
std::vector<Range> pieces_of(const std::vector<std::int64_t>& counts, std::size_t capacity,
                             std::size_t element, std::string_view verb, std::string_view operand) {
  std::vector<Range> pieces;
  std::size_t used = 0;
  for (const std::int64_t count : counts) {
    require(count >= 0 && static_cast<std::size_t>(count) <= capacity - used, "the ", verb,
            " count for rank ", pieces.size(), " is ", count,
            ", which is negative or ends past the ", operand, "'s ", capacity, " elements");
    pieces.push_back({used * element, count * element});
    used += count;
  }
  return pieces;
}

/// `source` and `destination` give the piece for or from each rank.
template <class Source, class Destination>
void swap_pieces(const Context& context, const Collective& call, const Source& source,
                 const Destination& destination) {
  Batch batch;
  for (int peer = 0; peer < context.map.size(); ++peer) {
    const Range from = source(peer);
    const Range to = destination(peer);
    if (peer == context.map.rank()) {
      context.copy(call, call.output.data + to.offset, call.input.data + from.offset, to.bytes);
    } else {
      batch.send(call.input.data + from.offset, from.bytes, peer);
      batch.receive(call.output.data + to.offset, to.bytes, peer);
    }
  }
  context.link.exchange(call, batch);
}

}  // namespace

void exchange_directly(const Context& context, const Collective& call,
                       const plan::Exchange& exchange) {
  const int rank = context.map.rank();
  swap_pieces(
      context, call, [&](int peer) { return exchange.source(rank, peer); },
      [&](int peer) { return exchange.destination(peer, rank); });
}

// Ranks that work in place send from a copy, so all go in rounds that fit the scratch.
void all_to_all(const Context& context, const Collective& call, const plan::Partition& shares) {
  const std::size_t step = round_down(kPackBytes / context.map.size(), kLineBytes);
  const bool in_place = call.input.data == call.output.data;
  Collective round = call;
  if (in_place) round.input.data = context.pack;

  for (std::size_t done = 0; done < shares.longest; done += step) {
    const auto piece = [&](int peer) { return shares[peer].part(done, step); };
    const auto source = [&](int peer) {
      return in_place ? Range{peer * step, piece(peer).bytes} : piece(peer);
    };
    for (int peer = 0; peer < context.map.size(); ++peer) {
      context.copy(call, round.input.data + source(peer).offset,
                   call.input.data + piece(peer).offset, piece(peer).bytes);
    }
    swap_pieces(context, round, source, piece);
  }
}

void all_to_all_uneven(const Context& context, const Collective& call,
                       const backend::UnevenExchange& exchange) {
  const int size = context.map.size();
  const std::size_t element = size_of(call.signature.type);
  std::vector<std::int64_t> sent(size);
  const std::size_t bytes = sent.size() * sizeof(std::int64_t);
  context.link.copy_now(call, sent.data(), exchange.send_counts, bytes);
  const auto sources = pieces_of(sent, exchange.input_count, element, "send", "input");

  std::vector<std::int64_t> received = sent;
  Batch counts;
  for (int peer = 0; peer < size; ++peer) {
    if (peer == context.map.rank()) continue;
    counts.send(&sent[peer], sizeof(std::int64_t), peer);
    counts.receive(&received[peer], sizeof(std::int64_t), peer);
  }
  context.link.exchange_on_host(Tag::collective, call.timeout, counts);
  const auto destinations =
      pieces_of(received, exchange.output_count, element, "received", "output");
  context.link.copy_now(call, exchange.received_counts, received.data(), bytes);

  swap_pieces(
      context, call, [&](int peer) { return sources[peer]; },
      [&](int peer) { return destinations[peer]; });
}

}  // namespace symmem::islands
