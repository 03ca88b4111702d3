// How a kernel folds the ranks' values. It is a type, so that one kernel body serves them all.
//
// `reduction(size, batches)` folds, in order, the values that `batches(first rank)` gives, each a
// whole number of 32-bit words. The result has the collectives' bits.
#pragma once

#include <cstdint>
#include <type_traits>

#include <symmem/device/accumulator.cuh>
#include <symmem/device/group_size.cuh>
#include <symmem/dispatch.hpp>

namespace symmem::device {

/// `ReduceOp::sum`, known at compile time.
struct Sum {
  __device__ constexpr operator ReduceOp() const { return ReduceOp::sum; }
};

/// `ReduceOp::sum` or `ReduceOp::avg`, which share all but their last step.
struct SumOrAverage {
  bool averages;

  __device__ constexpr operator ReduceOp() const {
    return averages ? ReduceOp::avg : ReduceOp::sum;
  }
};

/// The other reductions that floats have.
struct ProductOrExtreme {
  ReduceOp op;

  __device__ constexpr operator ReduceOp() const {
    using enum ReduceOp;
    return op == prod ? prod : op == min ? min : max;
  }
};

/// The rounded sum of two vectors. For 16-bit floats one instruction gives the same bits as adding
/// in fp32 and rounding, because fp32 has more than twice their precision.
template <Element T>
__device__ Vector add(Vector a, Vector b) {
  if constexpr (arch::kHasPairedFloats && sizeof(T) == 2) {
    constexpr auto kAdd = Format<T>::add_pairs;
    return {kAdd(a.x, b.x), kAdd(a.y, b.y), kAdd(a.z, b.z), kAdd(a.w, b.w)};
  } else {
    Accumulator<T> sum(a);
    sum.add(b);
    return sum.result();
  }
}

/// The divisor of a reduction that cannot be `avg`, which need not be given.
struct UnusedDivisor : Divisor {
  using Divisor::Divisor;
  // NOLINTNEXTLINE(google-explicit-constructor): as `Divisor`'s.
  SYMMEM_HOST_DEVICE UnusedDivisor(Divisor ranks = 1) : Divisor(ranks) {}
};

/// A reduction of elements of a known type. `Op` is `ReduceOp`, or one of the above, which have
/// less code.
template <Element T, class Op = Sum>
struct Reduction {
  static constexpr unsigned kLargestElement = sizeof(T);

  Op op{};
  std::conditional_t<detail::OneOf<Op, Sum, ProductOrExtreme>, UnusedDivisor, Divisor> ranks;

  [[nodiscard]] __device__ static unsigned element_bytes() { return sizeof(T); }

  template <int kMost, class Batches>
  __device__ __forceinline__ auto operator()(GroupSize<kMost> size, Batches batches) const {
    using Unit = std::remove_cvref_t<decltype(batches(0)[0])>;
    if constexpr (kMost == 2 && sizeof(T) == 2 && std::is_same_v<Unit, Vector>) {
      if (op == ReduceOp::sum) {
        const auto pair = batches(0);
        return add<T>(pair[0], pair[1]);
      }
    }
    Accumulator<T, Unit> total(Unit{}, op);
    size.for_each_batch([&](int first) {
      const auto batch = batches(first);
      if (first == 0) total = Accumulator<T, Unit>(batch[0], op);
#pragma unroll
      for (int index = 0; index < size.kBatch; ++index) {
        if (first + index == 0) continue;
        if constexpr (kPads && size.kUnrolled) {
          total.add(size.has(index) ? batch[index] : negative_zeros<Unit>());
        } else if (size.has(first + index)) {
          total.add(batch[index]);
        }
      }
    });
    if constexpr (kMost == 2) return total.result(2);
    return total.result(ranks);
  }

 private:
  /// Adding -0 changes no sum of floats, so a rank that is absent needs no branch.
  static constexpr bool kPads =
      detail::OneOf<Op, Sum, SumOrAverage> && std::is_floating_point_v<typename Format<T>::Wide>;

  template <class Unit>
  __device__ static Unit negative_zeros() {
    Array<std::uint8_t, sizeof(Unit)> bytes{};
#pragma unroll
    for (unsigned top = sizeof(T) - 1; top < sizeof(Unit); top += sizeof(T)) bytes[top] = 0x80;
    return bit_cast<Unit>(bytes);
  }
};

/// A reduction whose type is a run-time value too, of `kSmallest` to `kLargest` bytes. The
/// arithmetic is a function of its own, so a kernel holds one copy of it.
template <unsigned kSmallest = 1, unsigned kLargest = 8>
struct AnyReduction {
  static constexpr unsigned kLargestElement = kLargest;

  DataType type;
  ReduceOp op;
  Divisor ranks;

  [[nodiscard]] __device__ unsigned element_bytes() const { return size_of(type); }

  template <int kMost, class Batches>
  __device__ __forceinline__ auto operator()(GroupSize<kMost> size, Batches batches) const {
    using Unit = std::remove_cvref_t<decltype(batches(0)[0])>;
    if constexpr (size.kUnrolled && kIsShort) {
      return fold_inline(*this, size, OneBatch<Unit, kMost>{batches(0)});
    } else if constexpr (size.kUnrolled) {
      return fold(*this, size, OneBatch<Unit, kMost>{batches(0)});
    } else {
      Partial<Unit> partial{};
      size.for_each_batch([&](int first) {
        const auto batch = batches(first);
#pragma unroll
        for (int index = 0; index < size.kBatch; ++index) {
          if (size.has(first + index))
            partial = add(*this, partial, batch[index], first + index == 0);
        }
      });
      return finish(*this, partial);
    }
  }

 private:
  static constexpr bool kIsShort =
      kSmallest == 8;  // Few types have little code, and many operands.

  template <ReduceOp kOp>
  struct Constant {
    __device__ constexpr operator ReduceOp() const { return kOp; }
  };

  /// The bytes of an `Accumulator` of any type.
  template <class Unit>
  struct Partial {
    std::uint32_t words[sizeof(Accumulator<Float8E4M3, Unit>) / sizeof(std::uint32_t)];

    template <class T>
    [[nodiscard]] __device__ Accumulator<T, Unit> get(ReduceOp op) const {
      Accumulator<T, Unit> total(Unit{}, op);
      memcpy(&total, words, sizeof(total));
      return total;
    }
  };

  template <class Result, class Visitor>
  __device__ __forceinline__ Result visit(Visitor visitor) const {
    return dispatch(type, [&]<class T>(std::type_identity<T> tag) -> Result {
      if constexpr (sizeof(T) < kSmallest || sizeof(T) > kLargest) {
        __builtin_unreachable();
      } else {
        return visitor(tag);
      }
    });
  }

  /// It branches on the reduction once, and not for each rank.
  template <int kMost, class Unit>
  __device__ __forceinline__ static Unit fold_inline(AnyReduction self, GroupSize<kMost> size,
                                                     OneBatch<Unit, kMost> batch) {
    using enum ReduceOp;
    const ReduceOp op = self.op;
    const auto as = [&]<class T, class Op>(std::type_identity<T>, Op how) {
      return Reduction<T, Op>{how, self.ranks}(size, batch);
    };
    constexpr std::type_identity<std::uint32_t> kBits;  // Any integers give the same.
    if (op == bit_and) return as(kBits, Constant<bit_and>{});
    if (op == bit_or) return as(kBits, Constant<bit_or>{});
    if (op == bit_xor) return as(kBits, Constant<bit_xor>{});
    return self.template visit<Unit>([&](auto type) {
      if (op == min) return as(type, Constant<min>{});
      if (op == max) return as(type, Constant<max>{});
      return op == prod ? as(type, Constant<prod>{}) : as(type, SumOrAverage{op == avg});
    });
  }

  // These take all by value, and so in registers.

  template <int kMost, class Unit>
  __device__ __noinline__ static Unit fold(AnyReduction self, GroupSize<kMost> size,
                                           OneBatch<Unit, kMost> batch) {
    return fold_inline(self, size, batch);
  }

  template <class Unit>
  __device__ __noinline__ static Partial<Unit> add(AnyReduction self, Partial<Unit> partial,
                                                   Unit unit, bool first) {
    return self.template visit<Partial<Unit>>([&]<class T>(std::type_identity<T>) {
      Accumulator<T, Unit> total = partial.template get<T>(self.op);
      if (first) {
        total = Accumulator<T, Unit>(unit, self.op);
      } else {
        total.add(unit);
      }
      memcpy(partial.words, &total, sizeof(total));
      return partial;
    });
  }

  template <class Unit>
  __device__ __noinline__ static Unit finish(AnyReduction self, Partial<Unit> partial) {
    return self.template visit<Unit>([&]<class T>(std::type_identity<T>) {
      return partial.template get<T>(self.op).result(self.ranks);
    });
  }
};

/// The "reduction" of one source.
struct Identity {
  static constexpr unsigned kLargestElement = 1;

  [[nodiscard]] __device__ static unsigned element_bytes() { return 1; }

  template <class Batches>
  __device__ auto operator()(GroupSize<1> /*size*/, Batches batches) const {
    return batches(0)[0];
  }
};

}  // namespace symmem::device
