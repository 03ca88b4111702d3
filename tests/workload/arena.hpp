#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <symmem/symmem.hpp>

#include "workload/data.hpp"

namespace symmem::test {

enum class Place {
  ordinary,
  allocated,   ///< From `Group::allocate`.
  rendezvous,  ///< Part of a shareable allocation.
};

/// Elements in an arena. They start poisoned, and are expected to stay as they start.
struct Operand {
  std::byte* data = nullptr;      ///< For the device.
  std::byte* image = nullptr;     ///< For the CPU: what `Arena::upload` puts there.
  std::byte* expected = nullptr;  ///< After `Arena::check`, what was found.
  std::size_t count = 0;
  DataType type = DataType::uint8;

  operator AnySpan() const { return {data, count, type}; }
  operator AnyConstSpan() const { return {data, count, type}; }

  [[nodiscard]] std::size_t bytes() const { return count * size_of(type); }
  [[nodiscard]] Operand part(std::size_t first, std::size_t elements) const;

  void give(const Tape& tape, std::size_t phase) const;
  void give(std::size_t index, Bits bits) const;
  void expect(const Tape& tape, std::size_t phase) const { tape.copy(phase, count, expected); }
};

/// Memory for a batch of calls, set aside beforehand so that no rank allocates while a peer's
/// kernel spins. Operands lie between canaries, and one check covers every byte of both.
class Arena {
 public:
  /// What an operand takes beyond its own bytes, at most.
  static constexpr std::size_t kOverhead = 512;
  static constexpr std::size_t kMaxSkew = 128;

  /// Whether an element that differs from the expected one is right all the same.
  using Tolerance = std::function<bool(std::size_t index, Bits expected, Bits found)>;

  enum class Scope { everything, canaries };

  struct Finding {
    std::size_t owner;
    std::string text;
  };

  /// Collective.
  Arena(Group& group, std::size_t capacity);

  [[nodiscard]] std::size_t room() const { return capacity_ - used_; }

  /// Whether `put` and `get` reach peers' copies of such memory.
  [[nodiscard]] bool shows_peers(Place place) const {
    return place == Place::allocated || (place == Place::rendezvous && has_peer_access_);
  }

  /// The operand starts `skew` bytes past an aligned address. Ranks that ask for the same `count`s
  /// stay at the same offsets, whatever the places.
  Operand take(std::size_t owner, const char* name, Place place, std::size_t skew,
               std::size_t count, DataType type);

  /// For an operand that `take` returned, or a part of one.
  void tolerate(const Operand& operand, Tolerance tolerance);

  void upload(Stream& stream);

  /// The earliest operand that is wrong. The stream must be idle.
  std::optional<Finding> check(Stream& stream, Scope scope = Scope::everything);

  void clear();

 private:
  struct Slot {
    std::size_t owner;
    const char* name;
    Place place;
    std::size_t begin, end;  // With the canaries.
    Operand operand;
    Operand tolerant = {};
    Tolerance tolerance = {};
  };

  [[nodiscard]] std::byte* image_of(Place place) const;
  [[nodiscard]] bool uses(Place place) const;
  [[nodiscard]] std::optional<Finding> check(const Slot& slot) const;

  Device device_;
  int rank_;
  bool has_peer_access_;
  std::size_t capacity_;
  Memory ordinary_;
  std::optional<Memory> staging_;  // For a GPU. A pageable copy could wait for a peer's kernel.
  std::unique_ptr<std::byte[]> expected_;  // NOLINT(*-avoid-c-arrays): untouched until it is used.
  Buffer rendezvous_;
  Buffer allocated_;
  std::array<std::byte*, 3> bases_;
  std::size_t used_ = 0;
  std::vector<Slot> slots_;
};

}  // namespace symmem::test
