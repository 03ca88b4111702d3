#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <symmem/router.hpp>

#include "bench/testbed.hpp"
#include "moe/moe.hpp"

namespace symmem::cli {

/// One rank's part of a layer whose experts return their rows as they are: a router, its operands,
/// and the results that they must get. Every token is a window on one periodic pattern.
class Layer {
 public:
  /// Collective.
  Layer(Testbed& testbed, const MoeRequest& request, ExpertLayout layout, std::size_t tokens);

  [[nodiscard]] const Router& router() const noexcept { return router_; }
  [[nodiscard]] std::size_t rows() const noexcept { return origins_.size(); }

  /// Makes a new route, so its time includes resolving that.
  void dispatch();
  void combine();

  void write_tokens();
  void poison_rows();
  void poison_sums();

  // These count elements.
  [[nodiscard]] std::size_t wrong_rows();
  [[nodiscard]] std::size_t wrong_sums();

 private:
  /// What one row is a copy of.
  struct Origin {
    int bin;
    std::size_t phase;
  };

  void draw_routing(const MoeRequest& request);
  void note_choices(int source, std::size_t token, std::span<const std::int32_t> experts);
  void upload(AnySpan to, const void* from);
  AnySpan allocate(std::size_t count, DataType type);
  [[nodiscard]] std::span<const std::byte> window(std::size_t phase) const;
  [[nodiscard]] std::vector<float> factors_of(std::size_t token) const;
  std::size_t count_wrong(AnySpan matrix, std::size_t rows,
                          const std::function<std::span<const std::byte>(std::size_t)>& expected);

  Testbed& testbed_;
  Router router_;
  std::size_t tokens_;
  std::size_t row_bytes_;
  std::vector<std::byte> pattern_;
  std::vector<std::byte> image_;  // Of the tokens.
  std::vector<int> owners_;       // Of each expert.
  std::vector<std::int32_t> ids_;
  std::vector<float> weights_;
  std::vector<Origin> origins_;

  std::vector<Memory> allocations_;
  std::optional<Buffer> buffer_;
  Span<std::byte> storage_;
  AnySpan device_ids_;
  AnySpan device_tokens_;
  DispatchOperands dispatch_;
  CombineOperands combine_;
  std::optional<Route> route_;
};

}  // namespace symmem::cli
