#include "bench/testbed.hpp"

#include <algorithm>
#include <utility>

#include <symmem/arithmetic.hpp>

namespace symmem::cli {
namespace {

constexpr std::size_t kStagingBytes = 16 * kMiB;
constexpr std::size_t kFigures = 4096;

std::span<std::byte> bytes_of(AnySpan span) {
  return {static_cast<std::byte*>(span.data), span.count * size_of(span.type)};
}

std::size_t first_index(const Piece& piece, std::size_t round) {
  return piece.first + round * piece.pattern->step();
}

std::size_t offset_in(Region region, const Request& request) {
  if (region == Region::input || region == Region::residual) return request.input_offset;
  return region == Region::output || region == Region::residual_out ? request.output_offset : 0;
}

}  // namespace

Testbed::Testbed(std::span<const Request> requests, Group group)
    : request_(&requests.front()),
      group_(std::move(group)),
      stream_(group_.device().create_stream()),
      staging_(on_gpu() ? group_.device().allocate(kStagingBytes, MemoryKind::pinned_host)
                        : group_.device().allocate(1)),
      figures_(group_.device().allocate(kFigures * sizeof(double))) {
  for (const Request& request : requests) {
    const std::size_t offset = std::max(request.input_offset, request.output_offset);
    const std::size_t largest = std::ranges::max(request.sizes);
    // The second term keeps the sum from wrapping. Allocating that much then fails.
    capacity_ = std::max({capacity_, largest, largest + offset * size_of(request.type)});
  }
}

AnySpan Testbed::memory(Region region, std::size_t count, DataType type, bool symmetric) {
  std::byte*& data = regions_[{region, symmetric}];
  if (data == nullptr) {
    // No operand is larger than the size asked for. Counts and weights have limits of their own.
    const std::size_t largest = region < Region::weight ? capacity_ : 0;
    const std::size_t bytes = std::max({largest, kMaxNormRowBytes, count * size_of(type)});
    data =
        symmetric
            ? buffers_.emplace_back(group_.allocate(bytes)).local().data()
            : allocations_.emplace_back(group_.device().allocate(bytes)).span<std::byte>().data();
  }
  return {data + offset_in(region, request()) * size_of(type), count, type};
}

void Testbed::poison(const Workload& workload) {
  for (const Piece& piece : workload.outputs) {
    group_.device().fill(piece.memory.data, kPoison, bytes_of(piece.memory).size(), stream_);
  }
}

/// One period crosses to the GPU, which doubles it until the destination is full.
void Testbed::upload(const Pattern& pattern, std::size_t first, std::span<std::byte> destination) {
  if (destination.empty()) return;
  const std::size_t period = std::min(pattern.period_bytes(), destination.size());
  pattern.write(first, staging_.span<std::byte>().subspan(0, period).host());
  group_.device().copy(destination.data(), staging_.data(), period, stream_);
  for (std::size_t done = period; done < destination.size(); done *= 2) {
    group_.device().copy(&destination[done], destination.data(),
                         std::min(done, destination.size() - done), stream_);
  }
  synchronize();
}

void Testbed::write_inputs(const Workload& workload, std::size_t round) {
  for (const Piece& piece : workload.inputs) {
    if (on_gpu()) {
      upload(*piece.pattern, first_index(piece, round), bytes_of(piece.memory));
    } else {
      piece.pattern->write(first_index(piece, round), bytes_of(piece.memory));
    }
  }
}

void Testbed::read(AnySpan memory,
                   const std::function<void(std::size_t, std::span<const std::byte>)>& visit) {
  const std::span whole = bytes_of(memory);
  for (std::size_t offset = 0; offset < whole.size(); offset += kStagingBytes) {
    std::span part = whole.subspan(offset, std::min(kStagingBytes, whole.size() - offset));
    if (on_gpu()) {
      group_.device().copy(staging_.data(), part.data(), part.size(), stream_);
      synchronize();
      part = staging_.span<std::byte>().host().first(part.size());
    }
    visit(offset, part);
  }
}

std::size_t Testbed::count_wrong(const Workload& workload, std::size_t round) {
  std::size_t wrong = 0;
  for (const Piece& piece : workload.outputs) {
    read(piece.memory, [&](std::size_t offset, std::span<const std::byte> part) {
      const std::size_t first = first_index(piece, round) + offset / size_of(piece.memory.type);
      wrong += piece.pattern->count_wrong(first, part);
    });
  }
  return wrong;
}

std::size_t Testbed::hash_outputs(const Workload& workload) {
  std::size_t hash = 0;
  for (const Piece& piece : workload.outputs) {
    read(piece.memory, [&](std::size_t /*offset*/, std::span<const std::byte> part) {
      const std::string_view bytes(reinterpret_cast<const char*>(part.data()), part.size());
      hash = 31 * hash + std::hash<std::string_view>()(bytes);
    });
  }
  return hash;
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
