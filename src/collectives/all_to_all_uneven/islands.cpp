// The uneven all-to-all across islands. Ranks swap their counts first, since networks hang or abort
// on a message of the wrong size. Then every piece goes straight to the network.
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/fail.hpp"
#include "collectives/all_to_all_uneven/form.hpp"
#include "runtime/islands/engine.hpp"

namespace symmem::all_to_all_uneven {
namespace {

using Counts = std::vector<std::int64_t>;

/// The pieces that `counts` cut an operand into, back to back.
std::vector<Range> pieces_of(const Counts& counts, std::size_t capacity, std::size_t element,
                             std::string_view verb, std::string_view operand) {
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

/// Sends each rank its entry, and returns the entries that the ranks sent this one.
template <class Entry>
std::vector<Entry> transpose(const islands::Resources& resources, const backend::Call& call,
                             const std::vector<Entry>& sent) {
  std::vector<Entry> received = sent;
  islands::Batch batch;
  for (int peer = 0; peer < resources.map.size(); ++peer) {
    if (peer == resources.map.rank()) continue;
    batch.send(&sent[peer], sizeof(Entry), peer);
    batch.receive(&received[peer], sizeof(Entry), peer);
  }
  resources.link.exchange_on_host(islands::Tag::collective, call.timeout, batch);
  return received;
}

/// A hash of one piece, which its sender and its receiver compute alike if they agree.
std::uint64_t hash_piece(int sender, int receiver, std::uint64_t count) {
  constexpr std::uint64_t kOddMultiplier = 0x9E37'79B9'7F4A'7C15;
  std::uint64_t hash = static_cast<std::uint64_t>(sender) << 32 | static_cast<unsigned>(receiver);
  for (const std::uint64_t word : {count, std::uint64_t{0}}) {
    hash = (hash * kOddMultiplier + word) * kOddMultiplier;
    hash ^= hash >> 32;
  }
  return hash;
}

/// Throws `mismatch` on every rank if any receiver's count differs from its sender's.
///
/// A fault does not cross to other islands, so each rank must see the difference for itself. Each
/// sends, with its count, the hashes of its sends less those of its receives. These balances add up
/// to zero if all ranks agree. Only if they do not is there a second round, to say who differs.
void compare_counts(const islands::Resources& resources, const backend::Call& call,
                    const UnevenExchange& counts) {
  struct Claim {
    std::uint64_t count;
    std::uint64_t balance;
  };
  struct Difference {
    std::int64_t sender = -1;
    std::uint64_t sent = 0;
    std::uint64_t expected = 0;
  };
  const int rank = resources.map.rank();
  const int size = resources.map.size();

  std::uint64_t balance = 0;
  for (int peer = 0; peer < size; ++peer) {
    balance += hash_piece(rank, peer, counts.host_send[peer]) -
               hash_piece(peer, rank, counts.host_receive[peer]);
  }
  std::vector<Claim> claims;
  for (const std::size_t count : counts.host_send) claims.push_back({count, balance});
  claims = transpose(resources, call, claims);

  std::uint64_t total = 0;
  Difference own;
  for (int peer = 0; peer < size; ++peer) {
    total += claims[peer].balance;
    if (own.sender < 0 && claims[peer].count != counts.host_receive[peer]) {
      own = {peer, claims[peer].count, counts.host_receive[peer]};
    }
  }
  if (total == 0 && own.sender < 0) return;

  const std::vector<Difference> differences = transpose(resources, call, std::vector(size, own));
  for (int receiver = 0; receiver < size; ++receiver) {
    const auto [sender, sent, expected] = differences[receiver];
    if (sender < 0) continue;
    const DataType type = call.signature.type;
    const RankNames& names = resources.link.names();
    throw Error(ErrorCode::mismatch,
                concat(names(receiver), " expected ", expected, " x ", type, ", but ",
                       names(static_cast<int>(sender)), " sent ", sent, " x ", type),
                static_cast<int>(sender));
  }
}

void run_on_network(const islands::Resources& resources, const backend::Collective& call,
                    const UnevenExchange& counts) {
  const std::size_t element = size_of(call.signature.type);
  const std::size_t count_bytes = resources.map.size() * sizeof(std::int64_t);
  const bool on_host = counts.has_host_counts();

  Counts sent(counts.host_send.begin(), counts.host_send.end());
  if (on_host) {
    compare_counts(resources, call, counts);
  } else {
    sent.resize(resources.map.size());
    resources.link.copy_now(call, sent.data(), counts.send_counts, count_bytes);
  }
  const auto sources = pieces_of(sent, counts.input_count, element, "send", "input");

  const Counts received = on_host ? Counts(counts.host_receive.begin(), counts.host_receive.end())
                                  : transpose(resources, call, sent);
  const auto destinations = pieces_of(received, counts.output_count, element, "received", "output");
  if (!on_host) resources.link.copy_now(call, counts.received_counts, received.data(), count_bytes);

  swap_pieces(
      resources, call, [&](int peer) { return sources[peer]; },
      [&](int peer) { return destinations[peer]; });
}

class IslandsForm final : public Form {
 public:
  explicit IslandsForm(islands::Engine& engine) : engine_(engine) {}

  void run(const backend::Collective& call, const UnevenExchange& counts) override {
    engine_.run_collective(call, [&] { run_on_network(engine_.resources(), call, counts); });
  }

 private:
  islands::Engine& engine_;
};

}  // namespace

const backend::Recipe<islands::Engine> kIslandsRecipe =
    backend::Recipe<islands::Engine>::of<IslandsForm>();

}  // namespace symmem::all_to_all_uneven
