// A router's collectives.
#include <initializer_list>
#include <utility>

#include <symmem/limits.hpp>
#include <symmem/router.hpp>

#include "backend/scratch.hpp"
#include "base/common_floats.hpp"
#include "base/fail.hpp"
#include "base/quantization.hpp"
#include "collectives/barrier/form.hpp"
#include "collectives/experts/router.hpp"
#include "plan/router_detail.hpp"
#include "runtime/calls/builder.hpp"

namespace symmem {
namespace experts {
namespace {

using plan::Operation;
using runtime::CallBuilder;
using runtime::Region;
using SharedRoute = std::shared_ptr<RouteState>;

/// Runs `body` as a collective of the router's.
template <class Options, class Body>
void perform(Router& router, Operation operation, const Options& options, const Body& body) {
  CallBuilder::perform(router.group, operation, options, [&](CallBuilder& builder) {
    builder.group.require_active();
    require(!router.scratch->scratch()->is_lost(),
            "another rank had dropped this router when the group resumed");
    if (operation == Operation::receive) {
      require(router.sent.has_value(), "this router has sent nothing");
    } else if (router.sent) {
      fail(ErrorCode::invalid_argument, "this router's ", router.sent->signature.operation,
           " still awaits its receive");
    }
    builder.call.signature.tag = router.number();
    body(builder);
  });
}

void choose_kernel(CallBuilder& builder, const Router& router, Operation whole, std::size_t bytes,
                   std::string_view name) {
  plan::Signature& signature = builder.call.signature;
  const plan::Query query{
      whole, Algorithm::automatic, {bytes, router.options.max_tokens}, signature.type};
  signature.kernel = select_kernel(kKernels, builder.group.engine().target(), query, name);
}

RoutePlan checked_route(const CallBuilder& builder, const Router& router,
                        const SharedRoute& state) {
  require(state != nullptr, "the route has been moved from");
  require(state->pool == router.pool, "the route is another router's");
  return {.storage = state->loan ? state->storage.data : builder.address(state->storage),
          .tokens = state->tokens,
          .resolves = !state->resolved,
          .wide_ids = state->ids.type == DataType::int64,
          .ids = state->resolved ? nullptr : builder.address(state->ids)};
}

/// Ends the checks of a call that uses a route.
void admit(CallBuilder& builder, RouteState& state) {
  if (state.loan) builder.group.device().keep_for_graph(state.loan, builder.call.stream);
  builder.submit<Form>();
  state.resolved = true;
  state.ids = {};
}

void submit(CallBuilder& builder, Router& router, const Transfer& transfer, Part part) {
  backend::Collective& call = builder.call;
  const auto* dispatch = std::get_if<Dispatch>(&transfer.plan);
  // No kernel touches a peer's tokens, so a capture scope need not map them.
  if (dispatch != nullptr) {
    call.input = builder.locate(transfer.input);
    builder.offer_output(transfer.output);
  } else {
    builder.offer_input(transfer.input);
    call.output = builder.locate(transfer.output);
  }
  const Region& tokens = dispatch != nullptr ? transfer.input : transfer.output;
  call.bytes = part != Part::receive ? tokens.bytes : 0;
  admit(builder, *transfer.state);
  if (dispatch != nullptr) {
    router.transport->dispatch(call, transfer.route, *dispatch, part);
  } else {
    router.transport->combine(call, transfer.route, std::get<Combine>(transfer.plan), part);
  }
  if (part == Part::send) router.sent.emplace(transfer).signature = call.signature;
  // What has been sent lies in the scratch, and a graph may send without the host's knowledge.
  if (part != Part::whole) {
    router.scratch->scratch()->keep_all(part == Part::send || builder.group.engine().may_replay());
  }
}

void require_computable(const Region& region) {
  require(is_common_float(region.type), region.name, " must be float32, float16 or bfloat16, not ",
          region.type);
}

void require_matrix(const Region& region, std::size_t rows, std::size_t columns, DataType type) {
  require(region.count == rows * columns, region.name, " has ", region.count,
          " elements, but needs ", rows, " x ", columns);
  require(region.count == 0 || region.type == type, region.name, " must be ", type, ", not ",
          region.type);
}

/// Whether a pair of fp32 operands is there, even if empty.
bool is_given(const Region& input, const Region& output) {
  return input.count != 0 || output.count != 0 || input.type == DataType::float32 ||
         output.type == DataType::float32;
}

using Regions = std::initializer_list<const Region*>;

void require_apart(Regions outputs, Regions inputs) {
  for (const auto* output = outputs.begin(); output != outputs.end(); ++output) {
    for (const Region* input : inputs) require_disjoint(**output, *input);
    for (const auto* other = outputs.begin(); other != output; ++other) {
      require_disjoint(**output, **other);
    }
  }
}

/// The tokens and the rows of a transfer.
struct Matrices {
  template <class Operands, class Options>
  Matrices(const Router& router, const RoutePlan& route, const Operands& operands,
           const Options& options)
      : tokens(Region::checked(operands.tokens, "tokens")),
        rows(Region::checked(operands.rows, "rows")),
        length(options.row_length.value_or(router.options.hidden)),
        row_bytes(checked_product(length, size_of(rows.type), "row_length")) {
    require(length != 0, "row_length is 0");
    require(row_bytes <= router.geometry.row_bytes, "a row of ", length, " x ", rows.type,
            " is longer than the router's ", router.options.hidden, " x ", router.options.type);
    require_matrix(tokens, route.tokens, length, tokens.type);
    require(rows.count % length == 0, "the ", rows.count, " elements of rows do not make rows of ",
            length);
    capacity = rows.count / length;
  }

  Region tokens, rows;
  std::size_t length;
  std::size_t row_bytes;
  std::size_t capacity = 0;
};

/// Returns the scales of one row.
std::size_t check_quantization(const Matrices& matrices, const Region& scales, Quantization kind) {
  require(kind <= Quantization::nvfp4, "unknown quantization ", static_cast<int>(kind));
  if (kind == Quantization::nvfp4) {
    fail(ErrorCode::unsupported, "dispatch quantizes only to fp8; send nvfp4 as uint8 with scales");
  }
  require_computable(matrices.tokens);
  require(matrices.rows.type == DataType::float8_e4m3, "the rows of ", kind,
          " must be float8_e4m3, not ", matrices.rows.type);
  require(scales.count == 0, kind, " finds its own scales, and takes none");
  const auto length = static_cast<unsigned>(matrices.length);
  return divide_up(length, quantization::group_length(kind, length));
}

/// Returns the bytes of one row's scales.
std::size_t check_scales(const Matrices& matrices, std::size_t tokens, const Region& scales,
                         const Region& row_scales, const DispatchOptions& options) {
  const std::size_t given = options.scale_length;
  if (options.quantization != Quantization::none) {
    const std::size_t found = check_quantization(matrices, scales, options.quantization);
    require(given == 0 || given == found, "scale_length is ", given, ", but ", options.quantization,
            " gives a row ", found, " scales");
    require_matrix(row_scales, matrices.capacity, found, DataType::float32);
    return found * sizeof(float);
  }
  require_same_type(matrices.tokens, matrices.rows);
  require(given <= kMaxScaleLength, "scale_length is ", given, ", which is past the limit of ",
          kMaxScaleLength);
  require(given != 0 || scales.count + row_scales.count == 0, "scales need a scale_length");
  if (given != 0) require_same_type(scales, row_scales);
  require_matrix(scales, tokens, given, scales.type);
  require_matrix(row_scales, matrices.capacity, given, scales.type);
  return given * size_of(scales.type);
}

template <class T>
T* typed_address(const CallBuilder& builder, const Region& region) {
  return region.count != 0 ? reinterpret_cast<T*>(builder.address(region)) : nullptr;
}

Transfer checked_dispatch(CallBuilder& builder, const Router& router, const SharedRoute& state,
                          const DispatchOperands& operands, const DispatchOptions& options) {
  const Geometry& geometry = router.geometry;
  const RoutePlan route = checked_route(builder, router, state);
  const Matrices matrices(router, route, operands, options);
  const Region scales = Region::checked(operands.scales, "scales");
  const Region row_scales = Region::checked(operands.row_scales, "row_scales");
  const Region weights = Region::checked(operands.weights, "weights");
  const Region row_weights = Region::checked(operands.row_weights, "row_weights");
  const Region row_experts = Region::checked(operands.row_experts, "row_experts");

  const std::size_t scale_bytes = check_scales(matrices, route.tokens, scales, row_scales, options);
  const std::size_t bytes = matrices.row_bytes + scale_bytes;
  require(bytes <= geometry.token_bytes, "a row with its scales has ", bytes,
          " bytes, but the router has room for ", geometry.token_bytes,
          "; raise RouterOptions::scale_bytes");
  const bool weighted = is_given(weights, row_weights);
  if (weighted) {
    require_matrix(weights, route.tokens, geometry.top_k, DataType::float32);
    require_matrix(row_weights, matrices.capacity, geometry.flat ? geometry.top_k : 1,
                   DataType::float32);
  }
  if (row_experts.count != 0) {
    require(geometry.flat, "only the flat layout has row_experts");
    require_matrix(row_experts, matrices.capacity, geometry.top_k, DataType::int32);
  }
  require_apart({&state->storage, &matrices.rows, &row_scales, &row_weights, &row_experts},
                {&matrices.tokens, &scales, &weights, &state->ids});

  plan::RouterDetail detail{
      .resolves = route.resolves, .weighted = weighted, .quantization = options.quantization};
  if (options.quantization == Quantization::none && scale_bytes != 0) {
    detail.scale_type = scales.type;
    detail.scale_length = static_cast<std::uint32_t>(options.scale_length);
  }
  builder.elements(matrices.length, matrices.tokens.type);
  builder.call.signature.detail = detail.pack();
  choose_kernel(builder, router, Operation::dispatch, bytes, options.kernel);
  return {state, route, matrices.tokens, matrices.rows,
          Dispatch{.capacity = matrices.capacity,
                   .row_bytes = matrices.row_bytes,
                   .scale_bytes = scale_bytes,
                   .quantization = options.quantization,
                   .weighted = weighted,
                   .scales = typed_address<std::byte>(builder, scales),
                   .row_scales = typed_address<std::byte>(builder, row_scales),
                   .weights = typed_address<float>(builder, weights),
                   .row_weights = typed_address<float>(builder, row_weights),
                   .row_experts = typed_address<std::int32_t>(builder, row_experts)}};
}

Transfer checked_combine(CallBuilder& builder, const Router& router, const SharedRoute& state,
                         const CombineOperands& operands, const CombineOptions& options) {
  const Geometry& geometry = router.geometry;
  const RoutePlan route = checked_route(builder, router, state);
  require(!route.resolves, "the route is not resolved; dispatch it first");
  const Matrices matrices(router, route, operands, options);
  const Region weights = Region::checked(operands.weights, "weights");
  const Region row_values = Region::checked(operands.row_values, "row_values");
  const Region values = Region::checked(operands.values, "values");

  require_computable(matrices.rows);
  require_same_type(matrices.rows, matrices.tokens);
  if (weights.count != 0) {
    require(!geometry.flat, "the flat layout takes no weights: its rows are weighted sums already");
    require_matrix(weights, route.tokens, geometry.top_k, DataType::float32);
  }
  const bool has_values = is_given(row_values, values);
  if (has_values) {
    require_matrix(row_values, matrices.capacity, geometry.flat ? geometry.top_k : 1,
                   DataType::float32);
    require_matrix(values, route.tokens, geometry.top_k, DataType::float32);
  }
  require_apart({&matrices.tokens, &values},
                {&matrices.rows, &weights, &row_values, &state->storage});

  builder.elements(matrices.length, matrices.rows.type);
  builder.call.signature.detail =
      plan::RouterDetail{.combines = true, .weighted = has_values}.pack();
  choose_kernel(builder, router, Operation::combine, matrices.row_bytes, options.kernel);
  return {state, route, matrices.rows, matrices.tokens,
          Combine{.capacity = matrices.capacity,
                  .row_bytes = matrices.row_bytes,
                  .has_values = has_values,
                  .weights = typed_address<float>(builder, weights),
                  .row_values = typed_address<float>(builder, row_values),
                  .values = typed_address<float>(builder, values)}};
}

void dispatch(Router& router, const SharedRoute& route, const DispatchOperands& operands,
              const DispatchOptions& options, Part part) {
  const Operation operation = part == Part::send ? Operation::send_dispatch : Operation::dispatch;
  perform(router, operation, options, [&](CallBuilder& builder) {
    submit(builder, router, checked_dispatch(builder, router, route, operands, options), part);
  });
}

void combine(Router& router, const SharedRoute& route, const CombineOperands& operands,
             const CombineOptions& options, Part part) {
  const Operation operation = part == Part::send ? Operation::send_combine : Operation::combine;
  perform(router, operation, options, [&](CallBuilder& builder) {
    submit(builder, router, checked_combine(builder, router, route, operands, options), part);
  });
}

void receive(Router& router, const CallOptions& options) {
  perform(router, Operation::receive, options, [&](CallBuilder& builder) {
    const Transfer transfer = *std::exchange(router.sent, std::nullopt);
    builder.call.signature = transfer.signature;
    builder.call.signature.operation = Operation::receive;
    submit(builder, router, transfer, Part::receive);
  });
}

void resolve(Router& router, const SharedRoute& route, const CallOptions& options) {
  perform(router, Operation::resolve, options, [&](CallBuilder& builder) {
    const RoutePlan unresolved = checked_route(builder, router, route);
    require(unresolved.resolves, "the route is resolved already");
    choose_kernel(builder, router, Operation::dispatch, router.geometry.row_bytes, {});
    admit(builder, *route);
    router.transport->resolve(builder.call, unresolved);
  });
}

// Only a rank's own calls read its tables, so the barrier does no more than compare the maps.
void set_map(Router& router, std::span<const std::vector<int>> placement,
             const CallOptions& options) {
  perform(router, Operation::set_map, options, [&](CallBuilder& builder) {
    require(!builder.group.device().is_capturing(options.stream), "a graph cannot capture it");
    const std::vector<std::int32_t> tables = map_tables(router.geometry, placement);
    for (const std::int32_t word : tables) builder.digest(static_cast<std::uint64_t>(word));
    builder.call.signature.kernel =
        select_kernel(barrier::kKernels, builder.group.engine().target(),
                      {Operation::barrier, Algorithm::automatic, {}});
    auto& barrier = builder.submit<barrier::Form>();
    router.write_tables(tables, options.stream);
    barrier.run(builder.call);
    router.placement = Placement(placement.begin(), placement.end());
  });
}

}  // namespace
}  // namespace experts

void Router::dispatch(Route& route, const DispatchOperands& operands,
                      const DispatchOptions& options) {
  experts::dispatch(*router_, route.state_, operands, options, experts::Part::whole);
}

void Router::send_dispatch(Route& route, const DispatchOperands& operands,
                           const DispatchOptions& options) {
  experts::dispatch(*router_, route.state_, operands, options, experts::Part::send);
}

void Router::combine(const Route& route, const CombineOperands& operands,
                     const CombineOptions& options) {
  experts::combine(*router_, route.state_, operands, options, experts::Part::whole);
}

void Router::send_combine(const Route& route, const CombineOperands& operands,
                          const CombineOptions& options) {
  experts::combine(*router_, route.state_, operands, options, experts::Part::send);
}

void Router::receive(const CallOptions& options) { experts::receive(*router_, options); }

void Router::resolve(Route& route, const CallOptions& options) {
  experts::resolve(*router_, route.state_, options);
}

void Router::set_map(std::span<const std::vector<int>> placement, const CallOptions& options) {
  experts::set_map(*router_, placement, options);
}

}  // namespace symmem
