#include "moe/layer.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <set>

#include <symmem/arithmetic.hpp>

#include "bench/values.hpp"

namespace symmem::cli {
namespace {

/// A prime, so that no part of a row can be mistaken for another.
constexpr std::size_t kPeriod = 1021;

std::size_t phase_of(int rank, std::size_t token) {
  return (token + 389 * static_cast<std::size_t>(rank)) % kPeriod;
}

std::size_t bytes_in(AnySpan span) { return span.count * size_of(span.type); }

/// `count` elements, of which the first `kPeriod` are `value(index)` and the rest repeat them.
template <class Value>
std::vector<std::byte> periodic(DataType type, std::size_t count, const Value& value) {
  const std::size_t element = size_of(type);
  std::vector<std::byte> bytes(count * element);
  for (std::size_t index = 0; index < std::min(count, kPeriod); ++index) {
    const Bits bits = encode(type, value(index));
    std::memcpy(&bytes[index * element], &bits, element);
  }
  for (std::size_t done = kPeriod * element; done < bytes.size(); done *= 2) {
    std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
  }
  return bytes;
}

}  // namespace

Layer::Layer(Testbed& testbed, const MoeRequest& request, ExpertLayout layout, std::size_t tokens)
    : testbed_(testbed),
      router_(testbed.group(), {.experts = request.experts,
                                .top_k = request.top_k,
                                .hidden = request.bench.hidden,
                                .max_tokens = std::max<std::size_t>(tokens, 1),
                                .type = request.bench.type,
                                .layout = layout}),
      tokens_(tokens),
      row_bytes_(request.bench.hidden * size_of(request.bench.type)) {
  const std::size_t hidden = request.bench.hidden;
  const DataType type = request.bench.type;
  std::mt19937_64 random(request.bench.seed);
  pattern_ = periodic(type, kPeriod + hidden,
                      [&](std::size_t) { return static_cast<double>(random() % 4001) / 1000 - 2; });
  for (std::size_t token = 0; token < tokens; ++token) {
    const std::span row = window(phase_of(testbed.group().rank(), token));
    image_.insert(image_.end(), row.begin(), row.end());
  }
  draw_routing(request);
  weights_.resize(ids_.size());
  for (float& weight : weights_) weight = static_cast<float>(1 + random() % 999) / 1000;

  auto capacity = static_cast<double>(rows());
  testbed.combine({&capacity, 1}, ReduceOp::max);
  const auto most = static_cast<std::size_t>(capacity);
  const AnySpan device_rows =
      request.bench.symmetric
          ? AnySpan(buffer_.emplace(testbed.group().allocate(most * row_bytes_)).local().data(),
                    most * hidden, type)
          : allocate(most * hidden, type);
  const AnySpan storage = allocate(router_.route_bytes(tokens), DataType::uint8);
  const AnySpan weights = allocate(weights_.size(), DataType::float32);
  storage_ = {static_cast<std::byte*>(storage.data), storage.count, !testbed.on_gpu()};
  device_ids_ = allocate(ids_.size(), DataType::int32);
  device_tokens_ = allocate(tokens * hidden, type);
  dispatch_ = {.tokens = device_tokens_, .rows = device_rows};
  combine_ = {.rows = device_rows, .tokens = allocate(tokens * hidden, type)};
  if (layout == ExpertLayout::flat) {
    dispatch_.weights = weights;
    dispatch_.row_weights = allocate(most * request.top_k, DataType::float32);
    dispatch_.row_experts = allocate(most * request.top_k, DataType::int32);
  } else {
    combine_.weights = weights;
  }
  upload(device_ids_, ids_.data());
  upload(weights, weights_.data());
  write_tokens();
}

/// Every rank draws the choices of all, and keeps its own and those that come to it.
void Layer::draw_routing(const MoeRequest& request) {
  const Group& group = testbed_.group();
  owners_.resize(request.experts);
  for (int rank = 0; rank < group.size(); ++rank) {
    for (const int expert : router_.map()[rank]) owners_[expert] = rank;
  }

  std::mt19937_64 random(request.bench.seed + 1);
  std::vector<std::int32_t> deck(request.experts);
  std::iota(deck.begin(), deck.end(), 0);
  for (int source = 0; source < group.size(); ++source) {
    for (std::size_t token = 0; token < tokens_; ++token) {
      for (int choice = 0; choice < request.top_k && !request.skewed; ++choice) {
        std::swap(deck[choice], deck[choice + random() % (deck.size() - choice)]);
      }
      note_choices(source, token, std::span(deck).first(request.top_k));
    }
  }
  std::ranges::stable_sort(origins_, {}, &Origin::bin);
}

void Layer::note_choices(int source, std::size_t token, std::span<const std::int32_t> experts) {
  const int rank = testbed_.group().rank();
  const bool flat = router_.options().layout == ExpertLayout::flat;
  if (source == rank) ids_.insert(ids_.end(), experts.begin(), experts.end());
  for (const int expert : experts) {
    if (owners_[expert] != rank) continue;
    origins_.push_back({flat ? source : expert, phase_of(source, token)});
    if (flat) return;
  }
}

AnySpan Layer::allocate(std::size_t count, DataType type) {
  const std::size_t bytes = std::max<std::size_t>(count * size_of(type), 1);
  return {allocations_.emplace_back(testbed_.group().device().allocate(bytes)).data(), count, type};
}

void Layer::upload(AnySpan to, const void* from) {
  testbed_.group().device().copy(to.data, from, bytes_in(to), testbed_.stream());
  testbed_.synchronize();
}

std::span<const std::byte> Layer::window(std::size_t phase) const {
  return std::span(pattern_).subspan(phase * size_of(router_.options().type), row_bytes_);
}

void Layer::dispatch() {
  route_ = router_.route(device_ids_, storage_);
  router_.dispatch(*route_, dispatch_, {.stream = testbed_.stream()});
}

void Layer::combine() { router_.combine(route_.value(), combine_, {.stream = testbed_.stream()}); }

void Layer::write_tokens() { upload(device_tokens_, image_.data()); }

void Layer::poison_rows() {
  const AnySpan rows = dispatch_.rows;
  testbed_.group().device().fill(rows.data, kPoison, bytes_in(rows), testbed_.stream());
}

void Layer::poison_sums() {
  const AnySpan sums = combine_.tokens;
  testbed_.group().device().fill(sums.data, kPoison, bytes_in(sums), testbed_.stream());
}

std::size_t Layer::wrong_rows() {
  return count_wrong(dispatch_.rows, rows(),
                     [&](std::size_t row) { return window(origins_[row].phase); });
}

/// What each term of a token's sum multiplies it by.
std::vector<float> Layer::factors_of(std::size_t token) const {
  const auto top_k = static_cast<std::size_t>(router_.options().top_k);
  const std::span weights = std::span(weights_).subspan(token * top_k, top_k);
  if (router_.options().layout == ExpertLayout::by_expert) return {weights.begin(), weights.end()};
  std::set<int> ranks;
  for (const int id : std::span(ids_).subspan(token * top_k, top_k)) ranks.insert(owners_[id]);
  return std::vector(ranks.size(), 1.0F);
}

std::size_t Layer::wrong_sums() {
  const DataType type = router_.options().type;
  std::vector<std::byte> expected;
  return count_wrong(combine_.tokens, tokens_, [&](std::size_t token) {
    const std::vector<float> factors = factors_of(token);
    expected = periodic(type, router_.options().hidden, [&](std::size_t column) {
      Bits bits = 0;
      std::memcpy(&bits, &image_[token * row_bytes_ + column * size_of(type)], size_of(type));
      const auto value = static_cast<float>(decode(type, bits));
      float total = 0;
      for (const float factor : factors) total += factor * value;
      return total;
    });
    return std::span<const std::byte>(expected);
  });
}

std::size_t Layer::count_wrong(
    AnySpan matrix, std::size_t rows,
    const std::function<std::span<const std::byte>(std::size_t)>& expected) {
  const std::size_t element = size_of(matrix.type);
  const std::size_t at_once = std::clamp<std::size_t>(16 * kMiB / row_bytes_, 1, rows + 1);
  std::vector<std::byte> found(at_once * row_bytes_);
  std::size_t wrong = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    if (row % at_once == 0) {
      testbed_.synchronize();
      testbed_.group().device().copy(found.data(),
                                     static_cast<std::byte*>(matrix.data) + row * row_bytes_,
                                     std::min(at_once, rows - row) * row_bytes_, testbed_.stream());
      testbed_.synchronize();
    }
    const std::byte* have = &found[row % at_once * row_bytes_];
    const std::byte* want = expected(row).data();
    if (std::memcmp(have, want, row_bytes_) == 0) continue;
    for (std::size_t at = 0; at < row_bytes_; at += element) {
      if (std::memcmp(have + at, want + at, element) != 0) ++wrong;
    }
  }
  return wrong;
}

}  // namespace symmem::cli
