#include "workload/stage.hpp"

#include <stdexcept>
#include <string_view>

#include <symmem/arithmetic.hpp>
#include "workload/quantized.hpp"

namespace symmem::test {
namespace {

Place buffer_number(int number) { return number % 2 == 0 ? Place::allocated : Place::rendezvous; }

}  // namespace

std::size_t Stage::footprint(const Case& call, int ranks) {
  const std::size_t operand = largest_operand(call, ranks) * size_of(call.type);
  const std::size_t counts = 2 * sizeof(std::int64_t) * static_cast<std::size_t>(ranks);
  const QuantizedShape quantized = quantized_shape(call);
  const std::size_t scales = quantized.scale_count() * size_of(quantized.scale_type());
  const std::size_t norm = 2 * operand + call.count * size_of(call.type) + scales;
  return 2 * operand + (call.kind == Kind::all_reduce_rms_norm ? norm : counts) +
         8 * Arena::kOverhead;
}

Staged Stage::build() {
  switch (call.kind) {
    case Kind::barrier:
    case Kind::channel_barrier: return stage_barrier(*this);
    case Kind::all_reduce:
    case Kind::reduce: return stage_reduce(*this);
    case Kind::reduce_scatter: return stage_reduce_scatter(*this);
    case Kind::all_reduce_rms_norm: return stage_norm(*this);
    case Kind::all_gather:
    case Kind::gather: return stage_gather(*this);
    case Kind::broadcast: return stage_broadcast(*this);
    case Kind::scatter: return stage_scatter(*this);
    case Kind::all_to_all: return stage_all_to_all(*this);
    case Kind::all_to_all_uneven: return stage_all_to_all_uneven(*this);
    case Kind::signals: return stage_signals(*this);
    case Kind::send: return stage_send(*this);
    case Kind::send_recv: return stage_send_recv(*this);
    case Kind::put: return stage_put(*this);
    case Kind::get: return stage_get(*this);
  }
  throw std::invalid_argument("unknown kind of call");
}

Operand Stage::take(const char* name, std::size_t count, DataType type, std::size_t offset,
                    std::size_t alignment) {
  const int number = taken_++;
  Random shared = shared_random('p', number);
  Random own = shared_random('p', number, rank);
  Place place = buffer_number(shared.below(2));
  std::size_t skew = offset * size_of(type);

  if (call.placement == Placement::shifted || call.placement == Placement::mixed) {
    const std::size_t step = shared.one_in(2) ? 16 : size_of(type);
    skew = (skew + own.below(16U) * step) % Arena::kMaxSkew;
  }
  if (call.skewed) {
    const auto elements = static_cast<std::size_t>(rank + 1) * (2 * number + 1);
    skew = (skew + elements * size_of(type)) % Arena::kMaxSkew;
  }
  if (call.placement == Placement::crossed) place = buffer_number(number + rank);
  if (call.placement == Placement::mixed) place = static_cast<Place>(own.below(3));
  const Placement half = std::string_view(name) == "input" ? Placement::inward : Placement::outward;
  if (call.placement == Placement::ordinary || call.placement == half) place = Place::ordinary;
  return arena.take(owner_, name, place, round_down(skew, alignment), count, type);
}

Operand Stage::symmetric(const char* name, std::size_t count, std::size_t offset) {
  const Place place =
      buffer_number(arena.shows_peers(Place::rendezvous) ? shared_random('s').below(2) : 0);
  return arena.take(owner_, name, place, offset * size_of(call.type), count, call.type);
}

}  // namespace symmem::test
