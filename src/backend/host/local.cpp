#include "backend/host/local.hpp"

#include <cstring>
#include <vector>

#include "backend/host/protocols/simd/float_mode.hpp"
#include "backend/host/protocols/simd/formats.hpp"
#include "backend/host/protocols/simd/loops.hpp"

namespace symmem::host {
namespace {

void fold_partials(const Loops& loops, const backend::LocalFold& job) {
  std::vector<const std::byte*> sources(job.count);
  for (int index = 0; index < job.count; ++index) sources[index] = job.source(index);
  const StandardFloatMode mode;
  loops.fold(job.type, job.op)(
      {sources.data(), &job.own, job.count, 1, job.bytes, /*bypass_cache=*/false, job.divisor});
}

void copy_rows(const backend::RowCopy& job, StreamView /*stream*/) {
  for (std::size_t done = 0; done < job.part.bytes;) {
    const std::size_t row = (job.part.offset + done) / job.width;
    const std::size_t column = (job.part.offset + done) % job.width;
    const std::size_t bytes = smaller(job.width - column, job.part.bytes - done);
    std::memcpy(job.to + done, job.from + row * job.pitch + column, bytes);
    done += bytes;
  }
}

/// The vector width that every supported processor has.
struct Narrowest {
  static constexpr std::size_t kBytes = 16;
};

template <class From, class To>
void convert_elements(const backend::Conversion& job) {
  using Source = simd::Memory<Narrowest, simd::Format<Narrowest, From>>;
  using Result = simd::Format<Narrowest, To>;
  constexpr std::size_t kLanes = Narrowest::kBytes / sizeof(float);
  const auto step = [to = job.to, from = job.from](std::size_t index, auto extent) {
    const auto values = Result::narrow(Source::load(from + index * sizeof(From), extent));
    simd::Memory<Narrowest, Result>::store(to + index * sizeof(To), values, extent);
  };
  const std::size_t whole = round_down(job.count, kLanes);
  for (std::size_t index = 0; index < whole; index += kLanes) step(index, simd::Whole{});
  if (whole != job.count) step(whole, job.count - whole);
}

template <class Narrow>
void convert_as(const backend::Conversion& job) {
  job.widens ? convert_elements<Narrow, float>(job) : convert_elements<float, Narrow>(job);
}

void convert(const backend::Conversion& job, StreamView /*stream*/) {
  const StandardFloatMode mode;
  switch (job.narrow_type) {
    case DataType::float8_e4m3: convert_as<Float8E4M3>(job); break;
    case DataType::float8_e5m2: convert_as<Float8E5M2>(job); break;
    default: convert_as<Float16>(job); break;
  }
}

}  // namespace

backend::LocalWork make_local_work(const Settings& settings) {
  const Loops* loops = select_instruction_set(settings).loops;
  return {[loops](const backend::LocalFold& job, StreamView) { fold_partials(*loops, job); },
          copy_rows, convert};
}

}  // namespace symmem::host
