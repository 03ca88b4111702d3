#include "workload/stage_experts.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include <symmem/arithmetic.hpp>

namespace symmem::test {
namespace {

/// A row of fp8, with its scales.
struct Fp8Reference {
  Fp8Reference(std::span<const float> row, Quantization kind) {
    const bool per_token = kind == Quantization::fp8_per_token;
    const std::size_t length = per_token ? row.size() : 128;
    for (std::size_t first = 0; first < row.size(); first += length) {
      const std::span group = row.subspan(first, std::min(length, row.size() - first));
      float largest = per_token ? 0x1p-9F : 1e-10F;
      for (const float value : group) largest = std::max(largest, std::abs(value));
      float scale = largest * (1.0F / 448);
      if (kind == Quantization::fp8_per_128_pow2) {
        int exponent = 0;
        if (std::frexp(scale, &exponent) != 0.5F) scale = std::ldexp(1.0F, exponent);
      }
      if (!std::isfinite(largest)) scale = NAN;
      scales.push_back(encode(DataType::float32, scale));
      for (const float value : group) {
        values.push_back(encode(DataType::float8_e4m3, value * (1 / scale)));
      }
    }
  }

  std::vector<Bits> values;
  std::vector<Bits> scales;
};

class ExpertStage {
 public:
  ExpertStage(const ExpertCase& batch, Router& router, const ExpertMap& map, int rank, Arena& arena,
              Data& data, std::size_t owner)
      : batch_(batch),
        router_(router),
        options_(router.options()),
        route_(batch, options_, map),
        rank_(rank),
        ranks_(map.size()),
        arena_(arena),
        data_(data),
        owner_(owner) {}

  ExpertTrial build() {
    const bool wide = Random(batch_.seed, 'i', rank_).one_in(2);
    ExpertTrial trial{batch_, &router_,
                      input("ids", choices(), wide ? DataType::int64 : DataType::int32,
                            [&](std::size_t index) { return static_cast<Bits>(own_.ids[index]); }),
                      copy_of("counts", own_.counts), copy_of("offsets", own_.offsets)};
    if (batch_.storage != Storage::pooled) trial.storage = storage();
    if (batch_.storage == Storage::copied) trial.storage_copy = storage();
    stage_dispatch(trial.dispatch);
    stage_combine(trial.combine, trial.dispatch.rows);
    return trial;
  }

 private:
  // Where each kind of data starts on a rank's tape.
  enum Phase : std::uint16_t { kScales = 211, kWeights = 457, kResults = 733, kValues = 1009 };

  [[nodiscard]] std::size_t choices() const { return own_.ids.size(); }
  [[nodiscard]] std::size_t labels() const { return flat_ ? top_k_ : 1; }

  [[nodiscard]] std::size_t capacity() const {
    if (batch_.tight) return own_.rows.size();
    if (flat_ || (batch_.routing != Routing::ragged && batch_.routing != Routing::all_repeats)) {
      return router_.max_rows();
    }
    return ranks_ * batch_.tokens * top_k_ + options_.local_experts * options_.alignment;
  }

  Bits on_tape(DataType type, int rank, std::size_t index) {
    const Tape*& tape = tapes_[static_cast<std::size_t>(type) * ranks_ + rank];
    if (tape == nullptr) tape = &data_.input(type, rank);
    return (*tape)[index + phase_];
  }

  /// Tokens that are to be quantized differ in magnitude. Some are zero, and some have an infinity.
  Bits token_element(int source, std::size_t token, std::size_t column) {
    const Bits bits = on_tape(batch_.type, source, token * batch_.length + column);
    if (!quantizes_) return bits;
    Random random(batch_.seed, batch_.draw, source, token);
    const double value = std::ldexp(decode(batch_.type, bits), random.below(50) - 40);
    if (random.one_in(16)) return 0;
    const bool infinite = random.one_in(16) && column == random.below(batch_.length);
    return encode(batch_.type, infinite ? INFINITY : value);
  }

  /// What an expert on `rank` returns in `row`.
  Bits result_element(int rank, std::size_t row, std::size_t column) {
    if (!chained_) return on_tape(batch_.sum_type, rank, kResults + row * batch_.length + column);
    const DenseRoute::Origin& origin = route_[rank].rows[row];
    return token_element(origin.source, origin.token, column);
  }

  Bits weight(int source, std::size_t choice) {
    return on_tape(DataType::float32, source, kWeights + choice);
  }

  Operand take(const char* name, std::size_t count, DataType type, bool is_rows = false) {
    Random shared(batch_.seed, 'p', taken_);
    Random own(batch_.seed, 'p', taken_++, rank_);
    auto place = static_cast<Place>(1 + shared.below(2));
    if (batch_.placement == Placement::crossed) place = static_cast<Place>(1 + rank_ % 2);
    if (batch_.placement == Placement::mixed) place = static_cast<Place>(own.below(3));
    const Placement half = is_rows ? Placement::outward : Placement::inward;
    if (batch_.placement == Placement::ordinary || batch_.placement == half)
      place = Place::ordinary;
    std::size_t skew = batch_.placement == Placement::shifted ? 16 * own.below(4) : 0;
    if (batch_.misaligned) skew += own.below(8) * size_of(type);
    return arena_.take(owner_, name, place, skew, count, type);
  }

  template <class Element>
  Operand input(const char* name, std::size_t count, DataType type, const Element& element,
                bool is_rows = false) {
    const Operand operand = take(name, count, type, is_rows);
    for (std::size_t index = 0; index < count; ++index) operand.give(index, element(index));
    return operand;
  }

  static void expect(const Operand& operand, std::size_t index, Bits bits) {
    store(operand.expected, operand.type, index, bits);
  }

  Operand copy_of(const char* name, const std::vector<std::size_t>& words) {
    const Operand operand = take(name, words.size(), DataType::int32);
    for (std::size_t index = 0; index < words.size(); ++index) expect(operand, index, words[index]);
    return operand;
  }

  Operand storage() {
    const Operand operand = arena_.take(owner_, "storage", Place::ordinary, 16,
                                        router_.route_bytes(own_.tokens), DataType::uint8);
    arena_.tolerate(operand, [](std::size_t, Bits, Bits) { return true; });
    return operand;
  }

  void tolerate_nans(const Operand& operand, bool anything_for_them = false) {
    arena_.tolerate(operand, [=, type = operand.type](std::size_t, Bits expected, Bits found) {
      return std::isnan(decode(type, expected)) &&
             (anything_for_them || std::isnan(decode(type, found)));
    });
  }

  /// An output with `width` elements a row. `element(origin, column)` is not called for padding.
  template <class Element>
  Operand by_rows(const char* name, std::size_t width, DataType type, const Element& element) {
    const Operand operand = take(name, capacity() * width, type, std::string_view(name) == "rows");
    for (std::size_t index = 0; const DenseRoute::Origin& origin : own_.rows) {
      for (std::size_t column = 0; column < width; ++column) {
        expect(operand, index++, origin.source < 0 ? 0 : element(origin, column));
      }
    }
    return operand;
  }

  const Fp8Reference& quantized(const DenseRoute::Origin& origin) {
    const std::pair key(origin.source, origin.token);
    if (const auto found = quantized_.find(key); found != quantized_.end()) return found->second;
    std::vector<float> row(batch_.length);
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = static_cast<float>(
          decode(batch_.type, token_element(origin.source, origin.token, column)));
    }
    return quantized_.try_emplace(key, row, batch_.quantization).first->second;
  }

  void stage_quantized_rows(DispatchOperands& operands) {
    const bool per_token = batch_.quantization == Quantization::fp8_per_token;
    const Operand rows = by_rows(
        "rows", batch_.length, DataType::float8_e4m3,
        [&](const auto& origin, std::size_t column) { return quantized(origin).values[column]; });
    const Operand scales = by_rows(
        "row_scales", per_token ? 1 : divide_up(batch_.length, 128), DataType::float32,
        [&](const auto& origin, std::size_t column) { return quantized(origin).scales[column]; });
    tolerate_nans(rows, /*anything_for_them=*/true);
    tolerate_nans(scales);
    operands.rows = rows;
    operands.row_scales = scales;
  }

  void stage_plain_rows(DispatchOperands& operands) {
    operands.rows =
        by_rows("rows", batch_.length, batch_.type, [&](const auto& origin, std::size_t column) {
          return token_element(origin.source, origin.token, column);
        });
    const std::size_t width = batch_.scale_length;
    if (width == 0) return;
    const auto scale = [&](int source, std::size_t index) {
      return on_tape(batch_.scale_type, source, kScales + index);
    };
    operands.scales = input("scales", own_.tokens * width, batch_.scale_type,
                            [&](std::size_t index) { return scale(rank_, index); });
    operands.row_scales = by_rows("row_scales", width, batch_.scale_type,
                                  [&](const auto& origin, std::size_t column) {
                                    return scale(origin.source, origin.token * width + column);
                                  });
  }

  void stage_dispatch(DispatchOperands& operands) {
    operands.tokens =
        input("tokens", own_.tokens * batch_.length, batch_.type, [&](std::size_t index) {
          return token_element(rank_, index / batch_.length, index % batch_.length);
        });
    quantizes_ ? stage_quantized_rows(operands) : stage_plain_rows(operands);

    const auto choice_of = [&](const auto& origin, std::size_t column) {
      return origin.token * top_k_ + (flat_ ? column : origin.choice);
    };
    const auto local_expert = [&](const auto& origin, std::size_t column) {
      const DenseRoute::Target& target = route_[origin.source].targets[choice_of(origin, column)];
      return target.rank == rank_ ? target.expert : -1;
    };
    if (batch_.weights) {
      operands.weights = input("weights", choices(), DataType::float32,
                               [&](std::size_t index) { return weight(rank_, index); });
      operands.row_weights = by_rows(
          "row_weights", labels(), DataType::float32, [&](const auto& origin, std::size_t column) {
            const bool here = local_expert(origin, column) >= 0;
            return here ? weight(origin.source, choice_of(origin, column)) : 0;
          });
    }
    if (flat_ && !Random(batch_.seed, 'e', rank_).one_in(4)) {
      operands.row_experts = by_rows("row_experts", top_k_, DataType::int32,
                                     [&](const auto& origin, std::size_t column) {
                                       return static_cast<Bits>(local_expert(origin, column));
                                     });
    }
  }

  /// The rows that make up `token`, in the order of the sum, with their weights.
  std::vector<std::pair<DenseRoute::Target, float>> terms_of(std::size_t token, bool weighted) {
    std::vector<std::pair<DenseRoute::Target, float>> terms;
    std::map<int, DenseRoute::Target> by_rank;
    for (std::size_t choice = token * top_k_; choice < (token + 1) * top_k_; ++choice) {
      const DenseRoute::Target& target = own_.targets[choice];
      if (target.rank < 0) continue;
      by_rank[target.rank] = target;
      terms.emplace_back(target, weighted ? decode(DataType::float32, weight(rank_, choice)) : 1);
    }
    if (!flat_) return terms;
    terms.clear();
    for (const auto& [rank, target] : by_rank) terms.emplace_back(target, 1);
    return terms;
  }

  void stage_combine(CombineOperands& operands, AnySpan dispatched) {
    const DataType type = chained_ ? batch_.type : batch_.sum_type;
    const std::size_t length = batch_.length;
    operands.rows = dispatched;
    if (!chained_) {
      const Operand results = take("results", capacity() * length, type, /*is_rows=*/true);
      for (std::size_t index = 0; index < own_.rows.size() * length; ++index) {
        results.give(index, result_element(rank_, index / length, index % length));
      }
      operands.rows = results;
    }
    const bool weighted = !flat_ && batch_.weights;
    if (weighted) {
      operands.weights = input("sum weights", choices(), DataType::float32,
                               [&](std::size_t index) { return weight(rank_, index); });
    }

    const Operand sums = take("sums", own_.tokens * length, type);
    for (std::size_t token = 0; token < own_.tokens; ++token) {
      const auto terms = terms_of(token, weighted);
      for (std::size_t column = 0; column < length; ++column) {
        // Tapes repeat, and so does a sum of them.
        if (const std::size_t index = token * length + column; column >= Data::kPeriod) {
          expect(sums, index, load(sums.expected, type, index - Data::kPeriod));
          continue;
        }
        float total = 0;
        for (const auto& [target, factor] : terms) {
          total += factor * static_cast<float>(
                                decode(type, result_element(target.rank, target.row, column)));
        }
        expect(sums, token * length + column, encode(type, total));
      }
    }
    tolerate_nans(sums);
    operands.tokens = sums;
    if (batch_.values) stage_values(operands);
  }

  void stage_values(CombineOperands& operands) {
    const auto value = [&](int rank, std::size_t index) {
      return on_tape(DataType::float32, rank, kValues + index);
    };
    operands.row_values = input("row_values", capacity() * labels(), DataType::float32,
                                [&](std::size_t index) { return value(rank_, index); });
    const Operand values = take("values", choices(), DataType::float32);
    for (std::size_t choice = 0; choice < choices(); ++choice) {
      const DenseRoute::Target& target = own_.targets[choice];
      const std::size_t index = target.row * labels() + choice % labels();
      expect(values, choice, target.rank < 0 ? 0 : value(target.rank, index));
    }
    operands.values = values;
  }

  const ExpertCase& batch_;
  Router& router_;
  const RouterOptions& options_;
  const DenseRoute route_;
  const int rank_;
  const std::size_t ranks_;
  Arena& arena_;
  Data& data_;
  const std::size_t owner_;
  const DenseRoute::Rank& own_ = route_[rank_];
  const std::size_t top_k_ = options_.top_k;
  const bool flat_ = options_.layout == ExpertLayout::flat;
  const bool quantizes_ = batch_.quantization != Quantization::none;
  const bool chained_ =
      batch_.chained && !quantizes_ && std::ranges::count(kNormTypes, batch_.type) != 0;
  std::map<std::pair<int, std::size_t>, Fp8Reference> quantized_;
  const std::size_t phase_ = 37 * batch_.draw + batch_.seed % 1000;
  std::vector<const Tape*> tapes_ = std::vector<const Tape*>(kTypes.size() * ranks_);
  int taken_ = 0;
};

}  // namespace

ExpertTrial stage_experts(const ExpertCase& batch, Router& router, const ExpertMap& map, int rank,
                          Arena& arena, Data& data, std::size_t owner) {
  return ExpertStage(batch, router, map, rank, arena, data, owner).build();
}

}  // namespace symmem::test
