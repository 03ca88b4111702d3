// A combine of few tokens, in packets. Experts' ranks push the rows while the leaders check the
// headers. The first slots hold a value for each choice, and the last ones the chunks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "collectives/experts/gpu/combine_operands.cuh"

namespace symmem::experts::on_gpu::combining {

class Packets {
 public:
  /// What the route says of one lane's choice of a source's.
  struct Request {
    Choice choice;
    unsigned tokens;  // That source's.
  };

  /// What a warp reads for its first jobs. Those are within the storage, whatever it holds.
  struct First {
    Request request;
    Term term;
  };

  __device__ __forceinline__ static First load_first(const Parameters& p, unsigned block) {
    const PacketJobs::Job push = pushes(p, block, 0).first();
    return {Requests{p}(push.item, push.pass), Term::of(p, sums(p, block).first().item.token)};
  }

  __device__ Packets(const Parameters& p, const Session& session) : p_(p), session_(session) {}

  __device__ __forceinline__ void push(Request first, unsigned longest) const {
    pushes(p_, session_.block(), longest)
        .run(first, Requests{p_}, [&](Item item, unsigned pass, Request request) {
          push(item, p_.routing.entry_in_pass(item.token, pass), request);
          return true;
        });
  }

  /// False if a wait is.
  template <class T>
  [[nodiscard]] __device__ __forceinline__ bool receive(Term first) const {
    return sums(p_, session_.block()).run(first, Terms{p_}, [&](Item item, unsigned, Term term) {
      const unsigned index = p_.index_of(item.token, lane());
      if (p_.has_values && item.chunk == 0) {
        arch::PacketWords words;
        if (!receive_packet(session_, {index, term.choice.rank()}, words)) return false;
        if (p_.routing.is_choice(lane())) p_.values[index] = bit_cast<float>(words[0]);
      }
      const Inbox inbox{chunk_slot(index, item), term.choice.rank()};
      const unsigned bytes = bytes_of(item);
      std::byte* to = p_.tokens + p_.offset_of(item.token, item.chunk * PacketChunk::kBytes);
      Sum<T, PacketChunk> sum(p_, term);
#pragma unroll 1
      do {
        const auto batch = sum.template take<kAbreast>();
        Array<PacketChunk, kAbreast> chunks;
        if (!receive_chunks(session_, inbox, batch.lanes, bytes, chunks)) return false;
        sum.add(batch, chunks);
      } while (!sum.is_complete());
      sum.rounded().store(to, bytes);
      return true;
    });
  }

 private:
  struct Requests {
    const Parameters& p;

    __device__ Request operator()(Item item, unsigned pass) const {
      const Entry entry = p.routing.entry_in_pass(item.token, pass);
      const unsigned tokens = p.routing.route.tokens[smaller(entry.source, p.group.size - 1)];
      return {p.choice_at(entry), entry.source < p.group.size ? tokens : 0};
    }
  };

  struct Terms {
    const Parameters& p;

    __device__ Term operator()(Item item, unsigned /*pass*/) const {
      return Term::of(p, item.token);
    }
  };

  __device__ static PacketJobs pushes(const Parameters& p, unsigned block, unsigned longest) {
    return {block, longest, p.packet_chunks, p.routing.passes};
  }
  __device__ static PacketJobs sums(const Parameters& p, unsigned block) {
    return {block, p.routing.tokens, p.packet_chunks};
  }

  [[nodiscard]] __device__ unsigned bytes_of(Item item) const {
    return smaller(p_.row_bytes - item.chunk * PacketChunk::kBytes, PacketChunk::kBytes);
  }

  [[nodiscard]] __device__ unsigned chunk_slot(unsigned index, Item item) const {
    return kAllSlots - (index * p_.packet_chunks.value + item.chunk + 1) * kChunkSlots;
  }

  __device__ __forceinline__ void push(Item item, Entry entry, Request request) const {
    const Choice choice = request.choice;
    const bool is_here = item.token < request.tokens && choice.rank() == p_.group.rank;
    const unsigned index = p_.index_of(item.token, entry.choice);
    Slot* slots = packet_slots(session_, is_here ? entry.source : 0);
    if (p_.has_values && item.chunk == 0 && is_here) {
      const auto value = bit_cast<std::uint32_t>(p_.value_of(choice, entry.choice));
      arch::store_if(true, slots + index, Slot::of({{value}}, session_.packet_flag()));
    }

    slots += chunk_slot(index, item);
    const unsigned bytes = bytes_of(item);
#pragma unroll 1
    for (unsigned rows = lanes_where(is_here && p_.routing.has_row(choice)); rows != 0;) {
      Array<int, kAbreast> lanes;
      Array<PacketChunk, kAbreast> chunks{};
#pragma unroll
      for (int at = 0; at < kAbreast; ++at) {
        lanes[at] = take_lane(rows);
        if (lanes[at] < 0) continue;
        const unsigned row = from_lane(choice.row, lanes[at]);
        chunks[at] = PacketChunk::load(
            p_.rows.data + p_.offset_of(row, item.chunk * PacketChunk::kBytes), bytes);
      }
#pragma unroll
      for (int at = 0; at < kAbreast; ++at) {
        if (lanes[at] >= 0) send_chunk(session_, from_lane(slots, lanes[at]), chunks[at], bytes);
      }
    }
  }

  const Parameters& p_;
  const Session& session_;
};

}  // namespace symmem::experts::on_gpu::combining
