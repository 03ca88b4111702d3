#include "workload/arena.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <stdexcept>

#include <symmem/arithmetic.hpp>
#include <symmem/tuning.hpp>
#include "base/concat.hpp"
#include "workload/random.hpp"

namespace symmem::test {
namespace {

constexpr std::size_t kCanary = 128;
constexpr std::array kPlaces{Place::ordinary, Place::allocated, Place::rendezvous};

std::optional<Memory> staging_for(Device device, std::size_t bytes) {
  if (device.kind() == DeviceKind::cpu) return std::nullopt;
  return device.allocate(bytes, MemoryKind::pinned_host);
}

Buffer share_part_of_allocation(Group& group, std::size_t bytes) {
  constexpr std::size_t kSkipped = 3 * kCanary;
  const Memory memory = group.device().allocate(kSkipped + bytes, MemoryKind::shareable);
  return group.rendezvous(memory.span<std::byte>().data() + kSkipped, bytes);
}

/// It differs between ranks and operands, so that a copy that overruns changes what it lands on.
/// Repeated, it is a finite value of every type.
int poison(const void* address, int rank) {
  return 0x81 + Random(reinterpret_cast<std::uintptr_t>(address), rank).below(0x70);
}

std::string show(DataType type, Bits bits) {
  std::array<char, 32> text{};
  std::string shown = "0x";
  shown.append(text.begin(), std::to_chars(text.begin(), text.end(), bits, 16).ptr);
  if (!is_float(type)) return shown;
  char* end = std::to_chars(text.begin(), text.end(), decode(type, bits)).ptr;
  return concat(shown, " (", std::string_view(text.begin(), end), ")");
}

/// Calls `visit(index, expected, found)` for each element that differs.
template <class Visit>
void for_differences(const Operand& operand, const Visit& visit) {
  constexpr std::size_t kStep = 32;
  const std::size_t element = size_of(operand.type);
  if (operand.count == 0 || std::memcmp(operand.image, operand.expected, operand.bytes()) == 0)
    return;
  for (std::size_t first = 0; first < operand.count; first += kStep) {
    const Operand step = operand.part(first, std::min(kStep, operand.count - first));
    if (std::memcmp(step.image, step.expected, step.count * element) == 0) continue;
    for (std::size_t index = 0; index < step.count; ++index) {
      const Bits expected = load(step.expected, step.type, index);
      const Bits found = load(step.image, step.type, index);
      if (found != expected) visit(first + index, expected, found);
    }
  }
}

}  // namespace

Operand Operand::part(std::size_t first, std::size_t elements) const {
  const std::size_t offset = first * size_of(type);
  return {data + offset, image + offset, expected + offset, elements, type};
}

void Operand::give(const Tape& tape, std::size_t phase) const {
  tape.copy(phase, count, image);
  expect(tape, phase);
}

void Operand::give(std::size_t index, Bits bits) const {
  store(image, type, index, bits);
  store(expected, type, index, bits);
}

Arena::Arena(Group& group, std::size_t capacity)
    : device_(group.device()),
      rank_(group.rank()),
      has_peer_access_(topology_of(group) != Topology::host_memory),
      capacity_(capacity),
      ordinary_(device_.allocate(capacity)),
      staging_(staging_for(device_, capacity)),
      expected_(new std::byte[capacity]),
      rendezvous_(share_part_of_allocation(group, capacity)),
      allocated_(group.allocate(capacity)),
      bases_{ordinary_.span<std::byte>().data(), allocated_.local().data(),
             rendezvous_.local().data()} {}

Operand Arena::take(std::size_t owner, const char* name, Place place, std::size_t skew,
                    std::size_t count, DataType type) {
  const std::size_t begin = used_;
  const std::size_t bytes = round_up(kCanary + kMaxSkew + count * size_of(type) + kCanary, kCanary);
  if (bytes > room()) throw std::length_error(concat("the arena has no room for ", name));
  used_ += bytes;

  std::byte* base = bases_[static_cast<std::size_t>(place)];
  const int filler = poison(base + begin, rank_);
  std::memset(image_of(place) + begin, filler, bytes);
  std::memset(&expected_[begin], filler, bytes);
  const std::size_t first = begin + kCanary + skew;
  const Operand operand{base + first, image_of(place) + first, &expected_[first], count, type};
  slots_.push_back({owner, name, place, begin, used_, operand});
  return operand;
}

void Arena::tolerate(const Operand& operand, Tolerance tolerance) {
  const auto offset = static_cast<std::size_t>(operand.expected - expected_.get());
  Slot& slot = *std::ranges::upper_bound(slots_, offset, {}, &Slot::end);
  slot.tolerant = operand;
  slot.tolerance = std::move(tolerance);
}

void Arena::upload(Stream& stream) {
  for (const Place place : kPlaces) {
    if (!staging_ || !uses(place)) continue;
    device_.copy(bases_[static_cast<std::size_t>(place)], staging_->data(), used_, stream);
  }
  stream.synchronize();
}

std::optional<Arena::Finding> Arena::check(Stream& stream, Scope scope) {
  std::optional<Finding> earliest;
  for (const Place place : kPlaces) {
    if (staging_ && uses(place)) {
      device_.copy(staging_->data(), bases_[static_cast<std::size_t>(place)], used_, stream);
      stream.synchronize();
    }
    for (const Slot& slot : slots_) {
      if (slot.place != place || (earliest && earliest->owner <= slot.owner)) continue;
      const Operand& operand = slot.operand;
      if (scope == Scope::canaries) std::copy_n(operand.image, operand.bytes(), operand.expected);
      if (auto finding = check(slot)) earliest = std::move(finding);
    }
  }
  return earliest;
}

void Arena::clear() {
  used_ = 0;
  slots_.clear();
}

std::byte* Arena::image_of(Place place) const {
  return staging_ ? staging_->span<std::byte>().data() : bases_[static_cast<std::size_t>(place)];
}

bool Arena::uses(Place place) const {
  return std::ranges::find(slots_, place, &Slot::place) != slots_.end();
}

std::optional<Arena::Finding> Arena::check(const Slot& slot) const {
  const Operand& tolerant = slot.tolerant;
  for_differences(tolerant, [&](std::size_t index, Bits expected, Bits found) {
    if (slot.tolerance(index, expected, found))
      store(tolerant.expected, tolerant.type, index, found);
  });
  const std::byte* image = image_of(slot.place);
  if (std::memcmp(image + slot.begin, &expected_[slot.begin], slot.end - slot.begin) == 0) {
    return std::nullopt;
  }

  const Operand& operand = slot.operand;
  std::size_t wrong = 0;
  std::size_t last = 0;
  std::string first;
  for_differences(operand, [&](std::size_t index, Bits expected, Bits found) {
    last = index;
    if (wrong++ != 0) return;
    const bool poisoned = load(image + slot.begin, operand.type, 0) == found;
    first = concat(slot.name, "[", index, "] is ",
                   poisoned ? "still poison" : show(operand.type, found), ", not ",
                   show(operand.type, expected));
  });
  if (wrong != 0) {
    return Finding{slot.owner, concat(first, "; ", wrong, " of ", operand.count,
                                      " elements are wrong, the last at ", last)};
  }
  const std::byte* stray =
      std::mismatch(image + slot.begin, image + slot.end, &expected_[slot.begin]).first;
  return Finding{slot.owner, concat("the canary at byte ", stray - operand.image, " of ", slot.name,
                                    ", which has ", operand.bytes(), " bytes, was written")};
}

}  // namespace symmem::test
