// Test data that is cheap at any size. Each rank's input repeats a random period, so every result
// repeats too: the reference computes one period, and checking is `memcmp`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "bench/values.hpp"

namespace symmem::cli {

/// An endless sequence of elements.
class Pattern {
 public:
  struct Shape {
    /// A prime, so that no chunk, slice or stride of the library's is a multiple of it.
    std::size_t period = 16381;
    /// How far the data moves from one round to the next, so that a stale result is a wrong one.
    std::size_t step = 7919;
    /// Units in the last place by which a float may miss.
    Bits tolerance = 0;
    /// Whether a byte holds two floats, each of which may.
    bool packed = false;
  };

  Pattern(DataType type, Shape shape, const std::function<Bits(std::size_t)>& element);

  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] std::size_t step() const noexcept { return shape_.step; }
  [[nodiscard]] std::size_t period_bytes() const noexcept { return bytes_.size(); }
  [[nodiscard]] Bits operator[](std::size_t index) const;

  /// Writes the elements from index `first` on.
  void write(std::size_t first, std::span<std::byte> destination) const;

  /// How many elements of `actual` differ from those from index `first` on.
  [[nodiscard]] std::size_t count_wrong(std::size_t first, std::span<const std::byte> actual) const;

 private:
  /// The bytes from element `first` to the end of its period, but no more than `limit`.
  [[nodiscard]] std::span<const std::byte> run(std::size_t first, std::size_t limit) const;

  DataType type_;
  Shape shape_;
  std::vector<std::byte> bytes_;
};

using SharedPattern = std::shared_ptr<const Pattern>;

/// Every rank's random input. Any rank can compute any other's.
struct Inputs {
  DataType type;
  ReduceOp op;
  int ranks;
  std::uint64_t seed;
  bool any_order;  ///< Floats are small integers, whose sum is exact in any order.
  Pattern::Shape shape = {};

  [[nodiscard]] Bits element(int rank, std::size_t index) const;
  [[nodiscard]] SharedPattern of(int rank) const;
  [[nodiscard]] SharedPattern reduced() const;
};

}  // namespace symmem::cli
