// The fused norm of a few tokens, in packets. No fence. A warp takes a run of a row, so one row is
// spread over many SMs:
//
//     push     one-shot: the run goes to every peer. Two-shot: to the rank that owns it
//     sum      fold the ranks' runs; in a two-shot the owner does, and sends every peer the sum
//     keep     add the residual, store that, and tell this rank's other warps the run's squares
//     finish   wait for the squares of the whole row, which cross no link, and normalise the run
//
// Dynamic scales have instances of their own, whose warps tell their peaks with the squares.
//
// A thread overwrites only what it has read itself, so either result may be in place.

#include <symmem/device/low_latency.cuh>
#include <symmem/device/reduction.cuh>

#include "backend/gpu/by_float.hpp"
#include "base/checked.hpp"
#include "collectives/rms_norm/gpu/arithmetic.cuh"
#include "collectives/rms_norm/gpu/protocols.hpp"
#include "collectives/rms_norm/gpu/run_quantizer.cuh"

namespace symmem::rms_norm {
namespace ll {
namespace {

using namespace device;

using Word = std::uint32_t;
using Words = Payload<Word>;
static_assert(arch::kPacketWords == kRunLines && Warp::kSize == kLineWords);

struct Parameters {
  GroupHandle group;
  unsigned items;
  ItemRows rows;
  ItemRows shares;    // In a two-shot, the items that each rank owns.
  unsigned low_bits;  // Of a row's length and of all operands but a quantised output, or-ed.
  const std::byte* input;
  NormCall norm;
};

/// The item that a thread is at: a word from each line of its warp's run. Most threads have only
/// one, which then stays in registers from stage to stage. `kInWords`: rows are whole, aligned
/// words.
template <class T, bool kDynamic, bool kInWords>
class Item {
 public:
  __device__ explicit Item(const Parameters& p) : p_(p) {}

  /// Loads what `keep` needs besides the sums, and returns this rank's input.
  __device__ __forceinline__ Words fetch(unsigned item) {
    move_to(item);
    input_ = load(p_.input);
    values_ = load(p_.norm.residual);
    if (kDynamic) weights_ = load_weights();
    return input_;
  }

  __device__ __forceinline__ Words fetch_unless_held(unsigned item) {
    return item_ == item ? input_ : fetch(item);
  }

  __device__ __forceinline__ void keep(const Session& session, const Words& sums) {
    values_ = Reduction<T>{}(GroupSize<2>{2}, OneBatch<Words, 2>{{sums, values_}});
    const auto line = [&](int index) { return warp_sum(squares_of<T>(values_[index])); };
    const float squares = run_sum(line(0), line(1), line(2));
    const Peaks peaks = kDynamic ? make_quantizer().own_peaks() : Peaks{};
    GridMailbox(session).send_if(Warp::lane() == 0, item_ / Warp::kSize,
                                 {__float_as_uint(squares), peaks.first, peaks.second});
    if (!kDynamic) weights_ = load_weights();
    store_item(first_row(p_.norm.residual_out), 0, place_.item, values_, row_start());
    item_ += kKept;
  }

  [[nodiscard]] __device__ __forceinline__ bool finish(const Session& session, unsigned item) {
    if (item_ != item + kKept) {
      move_to(item);
      values_ = load(p_.norm.residual_out);
      weights_ = load_weights();
      item_ += kKept;
    }
    const float inverse_scale = p_.norm.inverse_scale();
    RunQuantizer<T> quantizer = make_quantizer();

    const unsigned begin = place_.row * p_.rows.runs();
    unsigned first = begin;
    const unsigned end = first + p_.rows.runs();
    float squares = 0;
#pragma unroll 1
    do {
      Array<Words, 2> runs;
      const unsigned run = first + Warp::lane();
      if (!Warp::all(GridMailbox(session).receive<2>({run, run + Warp::kSize}, end, runs)))
        return false;
      squares = squares + __uint_as_float(runs[0][0]) + __uint_as_float(runs[1][0]);
      if constexpr (kDynamic) {
        quantizer.note(run - begin, {runs[0][1], runs[0][2]});
        quantizer.note(run - begin + Warp::kSize, {runs[1][1], runs[1][2]});
      }
      first += 2 * Warp::kSize;
    } while (first < end);

    const float factor = p_.norm.factor(squares, inverse_scale);
    if constexpr (kDynamic) {
      quantizer.store(factor);
    } else {
      store(normalized<T>(values_, weights_, factor));
    }
    return true;
  }

 private:
  using Results = Array<float, kLanesIn<T, Words>>;
  static constexpr unsigned kKept = 1U << 30;

  [[nodiscard]] __device__ unsigned row_start() const { return place_.row * p_.norm.row_bytes; }

  __device__ void move_to(unsigned item) {
    item_ = item;
    place_ = p_.rows.locate(item);
  }

  [[nodiscard]] __device__ Pieces<1> first_row(const std::byte* operand) const {
    return {const_cast<std::byte*>(operand), kInWords ? 0 : p_.low_bits, {{0, p_.norm.row_bytes}}};
  }

  [[nodiscard]] __device__ __forceinline__ Words load(const std::byte* operand) const {
    return load_item<Word>(first_row(operand), 0, place_.item, row_start());
  }

  [[nodiscard]] __device__ __forceinline__ Words load_weights() const {
    return load_item<Word>(first_row(p_.norm.weight), 0, place_.item);
  }

  [[nodiscard]] __device__ __forceinline__ RunQuantizer<T> make_quantizer() const {
    return {p_.norm, place_.row, place_.item / Warp::kSize, values_, weights_};
  }

  __device__ __forceinline__ void store(const Results& results) const {
    if (p_.norm.output_type == kDataTypeOf<T>) [[likely]] {
      store_item(first_row(p_.norm.output), 0, place_.item, pack<T, Words>(results), row_start());
    } else {
      store_float8(p_.norm, place_, results);
    }
  }

  __device__ __noinline__ static void store_float8(const NormCall& norm, ItemRows::Place place,
                                                   Results results) {
    constexpr int kWordElements = kLanesIn<T, Word>;
    std::byte* row = norm.output + place.row * norm.hidden;
    const unsigned first_word = place.item / Warp::kSize * kRunLines * kLineWords + Warp::lane();
#pragma unroll
    for (int index = 0; index < kLanesIn<T, Words>; ++index) {
      const unsigned word = first_word + index / kWordElements * kLineWords;
      const unsigned column = word * kWordElements + index % kWordElements;
      const std::uint8_t bits = norm.output_type == DataType::float8_e4m3
                                    ? Format<Float8E4M3>::narrow(results[index])
                                    : Format<Float8E5M2>::narrow(results[index]);
      if (column < norm.hidden) row[column] = std::byte{bits};
    }
  }

  const Parameters& p_;
  unsigned item_ = ~0U;  // Plus `kKept` once `values_` is the new residual, and not the old.
  ItemRows::Place place_{};
  Words input_{};
  Words values_{};
  Words weights_{};
};

template <class T, int kMost, bool kTwoShot, bool kDynamic, int kThreads>
__global__ void __launch_bounds__(kThreads, 1)
    rms_norm_ll(const __grid_constant__ Parameters parameter) {
  const auto& p = grid_constant(parameter);
  using Mail = Mailbox<Word, kMost, /*kChecked=*/false>;
  constexpr unsigned kPhases = kTwoShot ? 2 : 1;
  const auto rank = static_cast<unsigned>(p.group.rank);
  Item<T, kDynamic, GroupSize<kMost>::kUnrolled> mine(p);

  // The owner's rank, and the item within its share.
  const auto share_of = [&](unsigned item) {
    return kTwoShot ? p.shares.locate(item) : ItemRows::Place{rank, item};
  };
  const auto fetch = [&](unsigned item) { return mine.fetch(item); };
  const auto push = [&](const Session& session, unsigned item, const Words& data) {
    const auto [owner, slot] = share_of(item);
    const Mail mail(session, slot, 0, kPhases);
    if (!kTwoShot) mail.send_all(data);
    if (owner != rank) mail.send(static_cast<int>(owner), data);
    if constexpr (kDynamic) p.norm.scales.clear_padding(item, p.items);
  };
  const auto sum = [&](const Session& session, unsigned item) {
    const auto [owner, slot] = share_of(item);
    if (owner != rank) return true;
    const Words input = mine.fetch_unless_held(item);
    Words sums{};
    const auto fold = [&](auto inputs) {
      sums = Reduction<T>{}(GroupSize<kMost>{p.group.size}, inputs);
    };
    if (!Warp::all(Mail(session, slot, 0, kPhases).receive(input, fold))) return false;
    if (kTwoShot) Mail(session, slot, 1, kPhases).send_all(sums);
    mine.keep(session, sums);
    return true;
  };
  const auto receive_sum = [&](const Session& session, unsigned item) {
    const auto [owner, slot] = share_of(item);
    if (owner == rank) return true;
    mine.fetch_unless_held(item);
    Words sums{};
    if (!Warp::all(Mail(session, slot, 1, kPhases).receive_from(static_cast<int>(owner), sums)))
      return false;
    mine.keep(session, sums);
    return true;
  };
  const auto finish = [&](const Session& session, unsigned item) {
    return mine.finish(session, item);
  };

  // A model's weights are seldom in the cache, and the kernel ahead may still be running.
  if (const unsigned at = interleaved_grid(blockIdx.x).index * kLineBytes; at < p.norm.row_bytes)
    prefetch(p.norm.weight + at);

  const Items items{p.items, p.items, p.items, p.items};
  if constexpr (kTwoShot) {
    run_packets(p.group, items, fetch, push, sum, receive_sum, finish);
  } else {
    run_packets(p.group, items, fetch, push, sum, NoStage{}, finish);
  }
}

Parameters parameters_for(const backend::Collective& call, const Norm& operands, int ranks) {
  const NormCall norm = NormCall::of(call, operands);
  const ItemRows rows(packet_items(norm.row_bytes, sizeof(Word)));
  const std::size_t items = rows.items() * norm.tokens;
  const std::uintptr_t bits =
      norm.row_bytes | address_of(call.input.data) | address_of(norm.residual) |
      address_of(norm.weight) | address_of(norm.residual_out) |
      (norm.output_type == call.signature.type ? address_of(norm.output) : 0);
  return {.group = {},
          .items = static_cast<unsigned>(items),
          .rows = rows,
          .shares = ItemRows(round_up(divide_up(items, ranks), Warp::kSize)),
          .low_bits = static_cast<unsigned>(bits),
          .input = call.input.data,
          .norm = norm};
}

using Launch = gpu::Protocol<Parameters>;
using LaunchIn = std::function<void(gpu::Grid, const backend::Collective&, const Parameters&)>;

template <int kMost, bool kDynamic, int kThreads>
LaunchIn load_kernels(const gpu::Launcher& launcher) {
  const auto load = [&]<bool kTwoShot>(std::bool_constant<kTwoShot>) {
    return gpu::ByFloat<gpu::Kernel>([&]<class T>(T) {
      return launcher.load_dependent(&rms_norm_ll<T, kMost, kTwoShot, kDynamic, kThreads>);
    });
  };
  return [=, one_shots = load(std::false_type()), two_shots = load(std::true_type())](
             gpu::Grid grid, const backend::Collective& call, const Parameters& p) {
    const auto& kernels = call.signature.algorithm() == Algorithm::two_shot ? two_shots : one_shots;
    launcher.launch(kernels[call.signature.type], {grid.blocks, smaller(grid.threads, kThreads)},
                    call, p);
  };
}

/// The largest blocks leave a thread so few registers that it spills, so smaller ones have
/// instances of their own. Dynamic scales would spill more, and have one size between the two.
template <int kMost, bool kDynamic>
Launch load_instances(const gpu::Launcher& launcher) {
  constexpr int kWanted = packet_threads<Word, kMost>(/*batches=*/1);
  constexpr int kLarge = kDynamic ? smaller(kWanted, 3 * arch::kMaxThreads / 2) : kWanted;
  constexpr int kSmall = kDynamic ? kLarge : arch::kMaxThreads;
  return [=, small = load_kernels<kMost, kDynamic, kSmall>(launcher),
          large = load_kernels<kMost, kDynamic, kLarge>(launcher)](const backend::Collective& call,
                                                                   const Parameters& p) {
    const gpu::Grid grid = launcher.spread(p.items, kWanted);
    (grid.threads <= launcher.largest.threads ? small : large)(grid, call, p);
  };
}

/// The unrolled instances would spill if they also took misaligned rows, so a rank with such rows
/// takes the one for any group. Its blocks are smaller, but each has the same items.
template <bool kDynamic>
Protocol load(const gpu::Launcher& launcher) {
  const int ranks = launcher.group.size;
  const Launch in_words = dispatch_group_size(
      ranks, [&](auto most) { return load_instances<decltype(most)::value, kDynamic>(launcher); });
  return [=, any = load_instances<kMaxGpuRanks, kDynamic>(launcher)](
             const backend::Collective& call, const Norm& norm) {
    const Parameters p = parameters_for(call, norm, ranks);
    (p.low_bits % sizeof(Word) == 0 ? in_words : any)(call, p);
  };
}

}  // namespace
}  // namespace ll

Protocol load_ll(const gpu::Launcher& launcher) {
  return by_scaling(ll::load<false>(launcher), ll::load<true>(launcher));
}

}  // namespace symmem::rms_norm
