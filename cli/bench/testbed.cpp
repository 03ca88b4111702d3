#include "bench/testbed.hpp"

#include <algorithm>
#include <utility>

#include <symmem/arithmetic.hpp>

namespace symmem::cli {
namespace {

constexpr std::size_t kStagingBytes = 16 * kMiB;
constexpr std::size_t kFigures = 4096;
constexpr std::uint8_t kPoison = 0xa5;

std::size_t bytes_of(AnySpan span) { return span.count * size_of(span.type); }

}  // namespace

Testbed::Testbed(const Request& request, Group group)
    : request_(request),
      group_(std::move(group)),
      stream_(group_.device().create_stream()),
      staging_(on_gpu() ? group_.device().allocate(kStagingBytes, MemoryKind::pinned_host)
                        : group_.device().allocate(1)),
      figures_(group_.device().allocate(kFigures * sizeof(double))) {}

AnySpan Testbed::memory(Region region, std::size_t count, DataType type, bool symmetric) {
  std::byte*& data = regions_[region];
  if (data == nullptr) {
    // No operand is larger than the size asked for. Counts and weights have limits of their own.
    const std::size_t largest = region < Region::weight ? std::ranges::max(request_.sizes) : 0;
    const std::size_t bytes = std::max({largest, kMaxNormRowBytes, count * size_of(type)});
    data =
        symmetric
            ? buffers_.emplace_back(group_.allocate(bytes)).local().data()
            : allocations_.emplace_back(group_.device().allocate(bytes)).span<std::byte>().data();
  }
  return {data, count, type};
}

template <class Visit>
void Testbed::for_each_part(const Piece& piece, std::size_t round, const Visit& visit) const {
  const std::span whole(static_cast<std::byte*>(piece.memory.data), bytes_of(piece.memory));
  const std::size_t first = piece.first + round * piece.pattern->step();
  for (std::size_t offset = 0; offset < whole.size(); offset += kStagingBytes) {
    visit(first + offset / size_of(piece.memory.type),
          whole.subspan(offset, std::min(kStagingBytes, whole.size() - offset)));
  }
}

void Testbed::poison(const Workload& workload) {
  for (const Piece& piece : workload.outputs) {
    group_.device().fill(piece.memory.data, kPoison, bytes_of(piece.memory), stream_);
  }
}

void Testbed::write_inputs(const Workload& workload, std::size_t round) {
  for (const Piece& piece : workload.inputs) {
    for_each_part(piece, round, [&](std::size_t first, std::span<std::byte> part) {
      piece.pattern->write(first,
                           on_gpu() ? staging_.span<std::byte>().host().first(part.size()) : part);
      if (on_gpu()) {
        group_.device().copy(part.data(), staging_.data(), part.size(), stream_);
        synchronize();
      }
    });
  }
}

std::size_t Testbed::count_wrong(const Workload& workload, std::size_t round) {
  std::size_t wrong = 0;
  for (const Piece& piece : workload.outputs) {
    for_each_part(piece, round, [&](std::size_t first, std::span<std::byte> part) {
      if (on_gpu()) {
        group_.device().copy(staging_.data(), part.data(), part.size(), stream_);
        synchronize();
        part = staging_.span<std::byte>().host().first(part.size());
      }
      wrong += piece.pattern->count_wrong(first, part);
    });
  }
  return wrong;
}

void Testbed::combine(std::span<double> values, ReduceOp op) {
  for (std::size_t offset = 0; offset < values.size(); offset += kFigures) {
    const auto part = values.subspan(offset, std::min(kFigures, values.size() - offset));
    const auto figures = figures_.span<double>().subspan(0, part.size());
    group_.device().copy(figures.data(), part.data(), part.size_bytes(), stream_);
    group_.all_reduce(figures, figures, {.op = op, .stream = stream_});
    synchronize();
    group_.device().copy(part.data(), figures.data(), part.size_bytes(), stream_);
    synchronize();
  }
}

}  // namespace symmem::cli
