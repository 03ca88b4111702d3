// A router's set-up, and its calls that involve no peer.
#include "collectives/experts/router.hpp"

#include <cstring>
#include <limits>
#include <string>
#include <utility>

#include <symmem/limits.hpp>

#include "base/checked.hpp"
#include "base/fail.hpp"
#include "base/quantization.hpp"
#include "runtime/group.hpp"

namespace symmem {
namespace experts {
namespace {

constexpr std::size_t kMostRows = std::numeric_limits<std::int32_t>::max();
constexpr std::size_t kMostTokenBytes = std::size_t{1} << 30;
constexpr std::size_t kStorageAlignment = 16;

/// Puts the call's name before the errors of `body`.
template <class Body>
auto named(std::string_view call, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    throw Error(error.code(), concat(call, ": ", error.what()), error.peer());
  }
}

std::string describe(const RouterOptions& options) {
  return concat("Router(top ", options.top_k, " of ", options.experts, ", ", options.local_experts,
                " local, ", options.max_tokens, " x ", options.hidden, " x ", options.type, " + ",
                options.scale_bytes, ", ", options.layout, ", align ", options.alignment, ")");
}

int even_share(int experts, int ranks) { return experts > 0 ? (experts - 1) / ranks + 1 : 0; }

void check_experts(const RouterOptions& options, int ranks) {
  require(options.experts > 0 && options.experts <= kMaxExperts, "experts is ", options.experts,
          ", but must be from 1 to ", kMaxExperts);
  require(options.top_k > 0 && options.top_k <= kMaxTopK, "top_k is ", options.top_k,
          ", but must be from 1 to ", kMaxTopK);
  const int fewest = even_share(options.experts, ranks);
  const int most = larger(kMaxExperts / ranks, fewest);
  require(options.local_experts >= fewest && options.local_experts <= most, "local_experts is ",
          options.local_experts, ", but at ", ranks, " ranks must be from ", fewest, " to ", most);
}

void check_rows(const RouterOptions& options, int ranks) {
  require(options.layout <= ExpertLayout::flat, "unknown layout ",
          static_cast<int>(options.layout));
  require(options.max_tokens > 0, "max_tokens is 0");
  require(options.alignment > 0, "alignment is 0");
  require(options.alignment == 1 || options.layout == ExpertLayout::by_expert,
          "the flat layout takes no alignment");
  const std::size_t choices = static_cast<std::size_t>(ranks) * options.top_k;
  const std::size_t rows = checked_product(options.max_tokens, choices, "max_tokens") +
                           checked_product(options.alignment, options.local_experts, "alignment");
  require(rows <= kMostRows, "ranks x max_tokens x top_k + local_experts x alignment is ", rows,
          ", which is past the limit of ", kMostRows);
}

Geometry checked_geometry(const RouterOptions& options, int ranks) {
  check_experts(options, ranks);
  check_rows(options, ranks);
  require(size_of(options.type) != 0, "unknown data type ", static_cast<int>(options.type));
  require(options.hidden > 0, "hidden is 0");
  const std::size_t row = checked_product(options.hidden, size_of(options.type), "hidden");
  std::size_t token = checked_sum(row, options.scale_bytes, "a token with its scales");
  require(token <= kMostTokenBytes, "a token of ", token,
          " bytes with its scales is past the limit of ", kMostTokenBytes);

  // Quantizing a token of a few elements makes it longer.
  const std::size_t scales = divide_up(options.hidden, quantization::kFp8Group) * sizeof(float);
  if (size_of(options.type) > 1) token = larger(token, options.hidden + scales);
  return {.ranks = ranks,
          .experts = options.experts,
          .local_experts = options.local_experts,
          .top_k = options.top_k,
          .max_tokens = static_cast<int>(options.max_tokens),
          .alignment = static_cast<int>(options.alignment),
          .flat = options.layout == ExpertLayout::flat,
          .row_bytes = row,
          .token_bytes = token};
}

/// They are released after the work that is queued by then.
std::shared_ptr<std::int32_t> allocate_tables(backend::Device& device, std::size_t bytes) {
  auto memory = device.allocate(bytes, MemoryKind::device, {});
  auto* words = reinterpret_cast<std::int32_t*>(memory->data);
  return {words, [&device, memory = std::move(memory)](std::int32_t*) mutable {
            device.retire(std::move(memory));
          }};
}

std::shared_ptr<RouteState> new_route(const Router& router, AnyConstSpan expert_ids,
                                      std::optional<Span<std::byte>> storage) {
  return named("route", [&] {
    const auto ids = runtime::Region::checked(expert_ids, "expert_ids");
    const auto top_k = static_cast<std::size_t>(router.geometry.top_k);
    require(ids.count == 0 || ids.type == DataType::int32 || ids.type == DataType::int64,
            "expert_ids must be int32 or int64, not ", ids.type);
    require(ids.count % top_k == 0, "the ", ids.count,
            " elements of expert_ids do not make rows of top_k, which is ", top_k);
    return router.make_route(ids.count / top_k, ids, storage);
  });
}

}  // namespace

Router::Router(Group owner, const RouterOptions& wanted)
    : group(std::move(owner)), options(wanted) {
  if (options.local_experts == 0) options.local_experts = even_share(options.experts, group.size());
  runtime::Group& member = runtime::Group::of(group);
  member.perform([&] { set_up(member); });
}

void Router::set_up(runtime::Group& owner) {
  const std::string call = describe(options);
  const auto phase = [&](const auto& step) { owner.agree(call, [&] { named("Router", step); }); };

  std::size_t transport_bytes = 0;
  phase([&] {
    form_ = owner.engine().form<Form>();
    if (form_ == nullptr) {
      fail(ErrorCode::unsupported, "this group is only for ", owner.settings().calls,
           ", as GroupOptions::calls says; use a group for all calls");
    }
    owner.device().require_no_capture("set-up");
    geometry = checked_geometry(options, owner.size());
    transport_bytes = round_up(form_->transport_bytes(geometry), kStorageAlignment);
  });
  scratch = owner.allocate_scratch(transport_bytes, /*transient=*/{0, transport_bytes},
                                   /*suspendable=*/true);
  phase([&] {
    backend::Device& device = owner.device();
    tables_ = allocate_tables(device, map_bytes(geometry));
    placement = even_placement(geometry);
    const std::vector<std::int32_t> words = map_tables(geometry, placement);
    device.upload(tables_.get(), words.data(), std::span(words).size_bytes());
    const bool on_host = device.kind() == DeviceKind::cpu;
    staging_ = device.allocate(map_bytes(geometry),
                               on_host ? MemoryKind::device : MemoryKind::pinned_host, {});
    staging_read_ = device.create_event({});
    transport = form_->open(geometry, *scratch, map_at(geometry, tables_.get()));
    pool = std::make_shared<RoutePool>(device, route_bytes(options.max_tokens));
  });
}

void Router::write_tables(std::span<const std::int32_t> words, StreamView stream) {
  staging_read_->synchronize();
  std::memcpy(staging_->data, words.data(), words.size_bytes());
  scratch->device().copy(tables_.get(), staging_->data, words.size_bytes(), stream);
  staging_read_->record(stream);
}

std::size_t Router::route_bytes(std::size_t tokens) const {
  require(tokens <= options.max_tokens, "too many tokens: ", tokens,
          " are past the router's max_tokens of ", options.max_tokens);
  return round_up(form_->route_bytes(geometry, static_cast<int>(tokens)), kStorageAlignment);
}

std::shared_ptr<RouteState> Router::make_route(std::size_t tokens,
                                               const std::optional<runtime::Region>& ids,
                                               std::optional<Span<std::byte>> storage) const {
  const backend::Device& device = runtime::Group::of(group).device();
  const std::size_t bytes = route_bytes(tokens);
  std::shared_ptr<std::byte> loan;
  if (storage) {
    require(storage->size() >= bytes, "storage has ", storage->size(), " bytes, but a route of ",
            tokens, " tokens needs ", bytes);
    require_aligned(storage->data(), kStorageAlignment, "storage");
  } else {
    loan = pool->lend();
  }
  const auto region = runtime::Region::checked(
      AnySpan(storage ? storage->data() : loan.get(), bytes, DataType::uint8),
      "the route's storage");
  if (ids) require_disjoint(*ids, region);
  return std::make_shared<RouteState>(RouteState{.pool = pool,
                                                 .loan = std::move(loan),
                                                 .storage = region,
                                                 .ids = ids.value_or(runtime::Region()),
                                                 .tokens = static_cast<int>(tokens),
                                                 .bins = geometry.bins(),
                                                 .on_host = device.kind() == DeviceKind::cpu,
                                                 .resolved = !ids});
}

}  // namespace experts

std::size_t Route::tokens() const noexcept { return static_cast<std::size_t>(state_->tokens); }

Span<const std::int32_t> Route::counts() const noexcept {
  return {reinterpret_cast<const std::int32_t*>(state_->storage.data),
          static_cast<std::size_t>(state_->bins), state_->on_host};
}

Span<const std::int32_t> Route::offsets() const noexcept {
  return {counts().data() + counts().size(), counts().size() + 1, state_->on_host};
}

Router::Router(Group group, const RouterOptions& options)
    : router_(std::make_shared<experts::Router>(std::move(group), options)) {}

Route Router::route(AnyConstSpan expert_ids) {
  return Route(experts::new_route(*router_, expert_ids, std::nullopt));
}

Route Router::route(AnyConstSpan expert_ids, Span<std::byte> storage) {
  return Route(experts::new_route(*router_, expert_ids, storage));
}

Route Router::resolved_route(std::size_t tokens, Span<std::byte> storage) {
  return Route(experts::named("resolved_route",
                              [&] { return router_->make_route(tokens, std::nullopt, storage); }));
}

const RouterOptions& Router::options() const noexcept { return router_->options; }
const std::vector<std::vector<int>>& Router::map() const noexcept { return router_->placement; }
std::size_t Router::scratch_bytes() const noexcept {
  return router_->scratch->handle().size + map_bytes(router_->geometry);
}

std::size_t Router::max_rows() const noexcept {
  const experts::Geometry& geometry = router_->geometry;
  const std::size_t tokens = options().max_tokens * geometry.ranks;
  if (geometry.flat) return tokens;
  const std::size_t padding = (options().alignment - 1) * geometry.local_experts;
  return round_down(tokens * smaller(geometry.top_k, geometry.local_experts) + padding,
                    options().alignment);
}

std::size_t Router::route_bytes(std::size_t tokens) const {
  return experts::named("route_bytes", [&] { return router_->route_bytes(tokens); });
}

}  // namespace symmem
