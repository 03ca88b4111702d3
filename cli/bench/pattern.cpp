#include "bench/pattern.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace symmem::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

Bits load(const std::byte* address, std::size_t bytes) {
  Bits bits = 0;
  for (std::size_t i = 0; i < bytes; ++i) bits |= std::to_integer<Bits>(address[i]) << (8 * i);
  return bits;
}

/// In units of the last place.
Bits distance(Bits first, Bits second, bool packed) {
  const auto apart = [](Bits a, Bits b) { return std::max(a, b) - std::min(a, b); };
  if (!packed) return apart(first, second);
  return std::max(apart(first % 16, second % 16), apart(first / 16, second / 16));
}

/// SplitMix64's output function.
Bits scramble(Bits bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace

Pattern::Pattern(DataType type, Shape shape, const std::function<Bits(std::size_t)>& element)
    : type_(type), shape_(shape), bytes_(shape.period * size_of(type)) {
  for (std::size_t index = 0; index < shape.period; ++index) {
    const Bits bits = element(index);
    std::memcpy(&bytes_[index * size_of(type)], &bits, size_of(type));
  }
}

Bits Pattern::operator[](std::size_t index) const {
  return load(run(index, size_of(type_)).data(), size_of(type_));
}

std::span<const std::byte> Pattern::run(std::size_t first, std::size_t limit) const {
  const auto rest = std::span(bytes_).subspan(first % shape_.period * size_of(type_));
  return rest.first(std::min(rest.size(), limit));
}

void Pattern::write(std::size_t first, std::span<std::byte> destination) const {
  for (; !destination.empty(); first = 0) {
    const auto source = run(first, destination.size());
    std::memcpy(destination.data(), source.data(), source.size());
    destination = destination.subspan(source.size());
  }
}

std::size_t Pattern::count_wrong(std::size_t first, std::span<const std::byte> actual) const {
  const std::size_t width = size_of(type_);
  std::size_t wrong = 0;
  for (; !actual.empty(); first = 0) {
    const auto expected = run(first, actual.size());
    if (std::memcmp(actual.data(), expected.data(), expected.size()) != 0) {
      for (std::size_t offset = 0; offset < expected.size(); offset += width) {
        const Bits seen = load(&actual[offset], width);
        const Bits wanted = load(&expected[offset], width);
        if (distance(seen, wanted, shape_.packed) > shape_.tolerance) ++wrong;
      }
    }
    actual = actual.subspan(expected.size());
  }
  return wrong;
}

Bits Inputs::element(int rank, std::size_t index) const {
  const Bits random = scramble(scramble(scramble(seed) + static_cast<Bits>(rank)) + index);
  if (!is_float(type)) return op == ReduceOp::prod ? random | 1 : random;  // Odd: never wraps to 0.
  if (any_order) return encode(type, static_cast<double>(random % 7) - 3);

  // Magnitudes from 1/4 to 4, so that products stay finite and most sums need rounding.
  const double mantissa = 1 + std::ldexp(static_cast<double>(random >> 12), -52);
  const int exponent = static_cast<int>(random & 3) - 2;
  return encode(type, std::ldexp((random & 4) != 0 ? -mantissa : mantissa, exponent));
}

SharedPattern Inputs::of(int rank) const {
  return std::make_shared<Pattern>(type, shape,
                                   [&](std::size_t index) { return element(rank, index); });
}

SharedPattern Inputs::reduced() const {
  std::vector<Bits> elements(ranks);
  return std::make_shared<Pattern>(type, shape, [&](std::size_t index) {
    for (int rank = 0; rank < ranks; ++rank) elements[rank] = element(rank, index);
    return fold(type, op, elements);
  });
}

}  // namespace symmem::cli
