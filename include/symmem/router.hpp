// Mixture of experts: sends tokens to the ranks of their experts, and brings the results back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <symmem/attributes.hpp>
#include <symmem/data_type.hpp>
#include <symmem/group.hpp>
#include <symmem/options.hpp>
#include <symmem/span.hpp>
#include <symmem/stream.hpp>

namespace symmem {

namespace experts {
class Router;
struct RouteState;
}  // namespace experts

/// The rows that a rank gets. Either way a token crosses to a rank once.
enum class ExpertLayout : std::uint8_t {
  /// One for each token and local expert, ordered by expert, source rank, token and choice.
  by_expert,
  /// One for each token that has an expert here, ordered by source rank and token.
  flat,
};

SYMMEM_API std::string_view to_string(ExpertLayout layout) noexcept;
SYMMEM_API ExpertLayout parse_expert_layout(std::string_view text);

/// The same on all ranks.
struct RouterOptions {
  int experts = 0;
  int top_k = 0;
  std::size_t hidden = 0;              ///< The elements of a token.
  std::size_t max_tokens = 0;          ///< That one rank may route at once.
  DataType type = DataType::bfloat16;  ///< The widest that rows will have.
  ExpertLayout layout = ExpertLayout::by_expert;
  std::size_t alignment = 1;  ///< By expert: every offset is a multiple of it.
  /// The most experts that a map may give one rank. With 0, an even share, rounded up.
  int local_experts = 0;
  /// Room for a token's scales, beyond what a narrower row leaves free.
  std::size_t scale_bytes = 0;
};

/// `weights` and `row_weights`, like `scales` and `row_scales`, are given together or not at all,
/// alike on all ranks. Empty weights count as given if their type is fp32, so a rank with neither
/// tokens nor rows can have them. The same holds for a combine's `values`.
struct DispatchOperands {
  AnyConstSpan tokens;        ///< Tokens x `row_length`, of any type.
  AnySpan rows;               ///< Up to `max_rows()` of them. Rows past the last are not written.
  AnyConstSpan scales = {};   ///< Tokens x `scale_length`, of any type.
  AnySpan row_scales = {};    ///< The same for each row, or fp32 from a `Quantization`.
  AnyConstSpan weights = {};  ///< Tokens x top-k, fp32.
  AnySpan row_weights = {};   ///< By expert: one a row. Flat: top-k a row, 0 for others' experts.
  AnySpan row_experts = {};   ///< Flat: top-k `int32` a row, each a local expert or -1.
};

struct DispatchOptions {
  std::optional<std::size_t> row_length = {};  ///< `hidden`, unless set.
  std::size_t scale_length = 0;
  /// An fp8 one converts fp32, fp16 or bf16 tokens on the way, and fills `row_scales`.
  Quantization quantization = Quantization::none;
  StreamView stream = {};
  std::optional<Timeout> timeout = {};
  std::string_view kernel = {};
};

/// Rows and tokens are fp32, fp16 or bf16. Sums start from +0, are unfused fp32, and round once:
///
///     by expert: token = sum over its choices, in top-k order, of weight * row
///     flat:      token = sum over the ranks that got it, in rank order, of row
struct CombineOperands {
  AnyConstSpan rows;  ///< Laid out as the route's dispatch left them.
  AnySpan tokens;
  AnyConstSpan weights = {};  ///< By expert: tokens x top-k, fp32. Empty means 1.
  /// The reverse of a dispatch's weights, for their gradient: fp32 laid out as `row_weights` ...
  AnyConstSpan row_values = {};
  AnySpan values = {};  ///< ... comes back as tokens x top-k, with 0 for no expert.
};

struct CombineOptions {
  std::optional<std::size_t> row_length = {};  ///< `hidden`, unless set.
  StreamView stream = {};
  std::optional<Timeout> timeout = {};
  std::string_view kernel = {};
};

/// Where one batch of tokens goes. It is *resolved* by its first dispatch, or by `Router::resolve`,
/// and from then on depends on neither its expert ids nor the router's map. Copies share it.
class SYMMEM_API Route {
 public:
  [[nodiscard]] std::size_t tokens() const noexcept;

  // `int32` in the device's memory, once resolved. By expert, local expert `e` has `counts[e]` rows
  // from `offsets[e]`. Flat, source rank `r` has. The last offset, which is one more, ends them
  // all.
  [[nodiscard]] Span<const std::int32_t> counts() const noexcept;
  [[nodiscard]] Span<const std::int32_t> offsets() const noexcept;

 private:
  friend class Router;
  explicit Route(std::shared_ptr<experts::RouteState> state) : state_(std::move(state)) {}

  std::shared_ptr<experts::RouteState> state_;
};

/// Dispatch and combine are collectives of the group, and take symmetric or ordinary memory. Any
/// number of routes may be live. Like a copy of the `Group`, a router keeps its rank in the group.
class SYMMEM_API Router {
 public:
  /// Collective set-up. Rank `r` holds experts `r * experts / size` onwards.
  Router(Group group, const RouterOptions& options);

  /// Collective, and ordered on the stream: rank `r` now holds `placement[r]`, in that order. Of an
  /// expert's `n` replicas, token `t` of rank `s` takes number `(s + t) % n`. Graphs follow the
  /// map.
  void set_map(std::span<const std::vector<int>> placement, const CallOptions& options = {});

  /// Local, and launches nothing. `expert_ids` is tokens x top-k, `int32` or `int64`, with -1 for
  /// no expert. It is read when the route is resolved.
  [[nodiscard]] Route route(AnyConstSpan expert_ids);

  /// The same in `route_bytes(tokens)` of the caller's memory, aligned to 16, which needs no
  /// clearing. The counts begin it, and the offsets follow them.
  [[nodiscard]] Route route(AnyConstSpan expert_ids, Span<std::byte> storage);

  /// A route that was resolved in `storage`, or in memory of which that is a copy.
  [[nodiscard]] Route resolved_route(std::size_t tokens, Span<std::byte> storage);

  /// Collective. Gives the counts before any row moves, for a caller that sizes `rows` by them.
  void resolve(Route& route, const CallOptions& options = {});

  /// By expert, the rows that `alignment` leaves after an expert's are zeroed, with their scales
  /// and weights. A routing that needs more rows than `rows` has fails the group.
  void dispatch(Route& route, const DispatchOperands& operands,
                const DispatchOptions& options = {});
  void combine(const Route& route, const CombineOperands& operands,
               const CombineOptions& options = {});

  // The same in two halves, between which no SM is held and the group's other calls may run. The
  // operands belong to the router until `receive`. A router has one such transfer at a time.
  void send_dispatch(Route& route, const DispatchOperands& operands,
                     const DispatchOptions& options = {});
  void send_combine(const Route& route, const CombineOperands& operands,
                    const CombineOptions& options = {});
  void receive(const CallOptions& options = {});

  /// With `local_experts` filled in.
  [[nodiscard]] const RouterOptions& options() const noexcept;
  [[nodiscard]] const std::vector<std::vector<int>>& map() const noexcept;
  /// Enough for any routing in which no token names an expert twice.
  [[nodiscard]] std::size_t max_rows() const noexcept;
  [[nodiscard]] std::size_t route_bytes(std::size_t tokens) const;
  /// What the router has allocated on each rank, apart from routes.
  [[nodiscard]] std::size_t scratch_bytes() const noexcept;

 private:
  std::shared_ptr<experts::Router> router_;
};

}  // namespace symmem
