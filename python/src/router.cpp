// `symmem.Router` and `symmem.Route`.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "invocation.hpp"

namespace symmem::python {
namespace {

using Object = nb::handle;

/// A route, and the arrays that it points into.
struct BoundRoute {
  View expert_ids;  // Dropped once the route is resolved.
  View storage;
  Device device;
  Owned<Route> route;
  bool resolved = false;
};

/// A router keeps its rank in the group, so it has a membership of its own.
class BoundRouter {
 public:
  struct State {
    Membership membership;
    std::vector<View> lent;  // The operands of the transfer that awaits its receive.
    Owned<Router> router;
  };

  BoundRouter(const Group& group, Router router)
      : state_(std::make_shared<State>(Membership(group), std::vector<View>(),
                                       Owned(std::move(router)))) {}

  /// Another thread may close the router while the result is in use.
  [[nodiscard]] std::shared_ptr<State> share() const {
    if (is_closed()) reject("the router is closed");
    return state_;
  }

  void close() noexcept { state_.reset(); }
  [[nodiscard]] bool is_closed() const noexcept { return state_ == nullptr; }

  /// Runs `body(call, state)` as `Invocation` does.
  template <class Body>
  void collective(std::string_view name, const Body& body) const {
    const auto state = share();
    Invocation::collective(state->membership, name, [&](Invocation& call) { body(call, *state); });
  }

 private:
  std::shared_ptr<State> state_;
};

void make_router(BoundRouter* self, const Membership& group, Object experts, Object top_k,
                 Object hidden, Object max_tokens, Object dtype, Object layout, Object alignment,
                 Object local_experts, Object scale_bytes) {
  Invocation::collective(group, "Router", [&](Invocation& call) {
    const RouterOptions options{
        .experts = to_integer<int>(experts, "experts"),
        .top_k = to_integer<int>(top_k, "top_k"),
        .hidden = to_integer<std::size_t>(hidden, "hidden"),
        .max_tokens = to_integer<std::size_t>(max_tokens, "max_tokens"),
        .type = to_data_type(dtype),
        .layout = parse_expert_layout(to_text(layout, "layout")),
        .alignment = to_integer<std::size_t>(alignment, "alignment"),
        .local_experts = to_optional_int(local_experts, "local_experts").value_or(0),
        .scale_bytes = to_integer<std::size_t>(scale_bytes, "scale_bytes")};
    Router router = call.run([&](Group& members) { return Router(members, options); });
    new (self) BoundRouter(call.group(), std::move(router));
  });
}

Span<std::byte> bytes_of(const View& view) {
  return {view.data, view.bytes, !has_streams(view.place)};
}

BoundRoute new_route(const BoundRouter& self, Object expert_ids, Object storage) {
  const auto state = self.share();
  return Invocation::local(state->membership, "route", [&](Invocation& call) {
    const View ids = call.input(expert_ids, "expert_ids");
    const View room = call.optional_output(storage, "storage");
    call.hand_over();
    Router& router = state->router;
    Route route = storage.is_none() ? router.route(ids) : router.route(ids, bytes_of(room));
    return BoundRoute{ids, room, call.group().device(), Owned(std::move(route))};
  });
}

BoundRoute resolved_route(const BoundRouter& self, Object tokens, Object storage) {
  const auto state = self.share();
  return Invocation::local(state->membership, "resolved_route", [&](Invocation& call) {
    const auto count = to_integer<std::size_t>(tokens, "tokens");
    const View room = call.input(storage, "storage");
    call.hand_over();
    return BoundRoute{View(), room, call.group().device(),
                      Owned(state->router.resolved_route(count, bytes_of(room))), true};
  });
}

/// The route of a call. Ids that are yet to be read count among its operands.
BoundRoute& to_route(Invocation& call, Object value) {
  BoundRoute* route = nullptr;
  if (!nb::try_cast(value, route) || route == nullptr) reject_value("route", "a Route", value);
  if (!route->resolved) call.uses(route->expert_ids);
  return *route;
}

void note_resolved(BoundRoute& route) {
  route.resolved = true;
  route.expert_ids = {};
}

template <Span<const std::int32_t> (Route::*Member)() const noexcept>
View words_of(nb::pointer_and_handle<BoundRoute> self) {
  if (!self.p->resolved) reject("the route has no counts until it is dispatched or resolved");
  const Span<const std::int32_t> words = (self.p->route.*Member)();
  return {.data = reinterpret_cast<std::byte*>(const_cast<std::int32_t*>(words.data())),
          .bytes = words.size_bytes(),
          .type = DataType::int32,
          .place = place_of(self.p->device),
          .read_only = true,
          .owner = nb::borrow(self.h)};
}

std::optional<std::size_t> to_row_length(Object length) {
  if (length.is_none()) return std::nullopt;
  return to_integer<std::size_t>(length, "row_length");
}

void set_map(const BoundRouter& self, Object placement, Object stream, Object timeout) {
  self.collective("set_map", [&](Invocation& call, BoundRouter::State& state) {
    std::vector<std::vector<int>> map;
    for (const Object experts : to_list(placement, "placement")) {
      std::vector<int>& held = map.emplace_back();
      for (const Object expert : to_list(experts, "each rank's experts")) {
        held.push_back(to_integer<int>(expert, "each expert"));
      }
    }
    const CallOptions options = call_options(call, stream, timeout);
    call.run([&](Group& /*group*/) { state.router.set_map(map, options); });
  });
}

void resolve(const BoundRouter& self, Object route, Object stream, Object timeout) {
  self.collective("resolve", [&](Invocation& call, BoundRouter::State& state) {
    BoundRoute& bound = to_route(call, route);
    const CallOptions options = call_options(call, stream, timeout);
    call.run([&](Group& /*group*/) { state.router.resolve(bound.route, options); });
    note_resolved(bound);
  });
}

/// Whether a call is a whole transfer, or its first half.
enum class Extent : bool { whole, send };

template <Extent Kind>
void dispatch(const BoundRouter& self, Object route, Object tokens, Object rows, Object scales,
              Object row_scales, Object weights, Object row_weights, Object row_experts,
              Object row_length, Object scale_length, Object quantization, Object stream,
              Object timeout, Object kernel) {
  constexpr bool kSends = Kind == Extent::send;
  self.collective(kSends ? "send_dispatch" : "dispatch", [&](Invocation& call, auto& state) {
    BoundRoute& bound = to_route(call, route);
    const View source = call.input(tokens, "tokens");
    const View result = call.output(rows, "rows");
    const View scales_in = call.optional_input(scales, "scales");
    const View scales_out = call.optional_output(row_scales, "row_scales");
    const View weights_in = call.optional_input(weights, "weights");
    const View weights_out = call.optional_output(row_weights, "row_weights");
    const View experts_out = call.optional_output(row_experts, "row_experts");
    const DispatchOperands operands{source,     result,      scales_in,  scales_out,
                                    weights_in, weights_out, experts_out};
    const DispatchOptions options{
        .row_length = to_row_length(row_length),
        .scale_length = to_integer<std::size_t>(scale_length, "scale_length"),
        .quantization = to_quantization(quantization),
        .stream = call.stream(stream),
        .timeout = to_timeout(timeout),
        .kernel = to_kernel(kernel)};
    constexpr auto kMember = kSends ? &Router::send_dispatch : &Router::dispatch;
    call.run([&](Group& /*group*/) { (state.router.*kMember)(bound.route, operands, options); });
    if constexpr (kSends) {
      state.lent = {source,      result,      scales_in,        scales_out,   weights_in,
                    weights_out, experts_out, bound.expert_ids, bound.storage};
    }
    note_resolved(bound);
  });
}

template <Extent Kind>
void combine(const BoundRouter& self, Object route, Object rows, Object tokens, Object weights,
             Object row_values, Object values, Object row_length, Object stream, Object timeout,
             Object kernel) {
  constexpr bool kSends = Kind == Extent::send;
  self.collective(kSends ? "send_combine" : "combine", [&](Invocation& call, auto& state) {
    const BoundRoute& bound = to_route(call, route);
    const View source = call.input(rows, "rows");
    const View result = call.output(tokens, "tokens");
    const View factors = call.optional_input(weights, "weights");
    const View values_in = call.optional_input(row_values, "row_values");
    const View values_out = call.optional_output(values, "values");
    const CombineOperands operands{source, result, factors, values_in, values_out};
    const CombineOptions options{.row_length = to_row_length(row_length),
                                 .stream = call.stream(stream),
                                 .timeout = to_timeout(timeout),
                                 .kernel = to_kernel(kernel)};
    constexpr auto kMember = kSends ? &Router::send_combine : &Router::combine;
    call.run([&](Group& /*group*/) { (state.router.*kMember)(bound.route, operands, options); });
    if constexpr (kSends) {
      state.lent = {source, result, factors, values_in, values_out, bound.storage};
    }
  });
}

void receive(const BoundRouter& self, Object stream, Object timeout) {
  self.collective("receive", [&](Invocation& call, BoundRouter::State& state) {
    for (const View& operand : state.lent) call.uses(operand);
    const CallOptions options = call_options(call, stream, timeout);
    call.run([&](Group& /*group*/) { state.router.receive(options); });
    state.lent.clear();
  });
}

template <auto Member>
auto router_property(const BoundRouter& self) {
  return std::invoke(Member, self.share()->router);
}

template <auto Field>
auto option(const BoundRouter& self) {
  return self.share()->router.options().*Field;
}

template <auto Field>
std::string_view named_option(const BoundRouter& self) {
  return to_string(option<Field>(self));
}

void bind_route(nb::module_& module) {
  nb::class_<BoundRoute>(module, "Route", "Where one batch of tokens goes. Made by Router.route.")
      .def_prop_ro("tokens", [](const BoundRoute& self) { return self.route.tokens(); })
      .def_ro("resolved", &BoundRoute::resolved)
      .def_prop_ro("counts", words_of<&Route::counts>,
                   "The rows of each local expert, or in the flat layout of each source rank.")
      .def_prop_ro("offsets", words_of<&Route::offsets>,
                   "Where each one's rows begin, and then where they all end.");
}

void bind_transfers(nb::class_<BoundRouter>& router) {
  const auto route = "route"_a.none();
  const auto tokens = "tokens"_a.none();
  const auto rows = "rows"_a.none();
  const auto optional = [](const char* name) { return nb::arg(name) = nb::none(); };
  const auto define_dispatch = [&](const char* name, auto function, const char* doc) {
    router.def(name, function, route, tokens, rows, nb::kw_only(), optional("scales"),
               optional("row_scales"), optional("weights"), optional("row_weights"),
               optional("row_experts"), optional("row_length"), "scale_length"_a.none() = 0,
               optional("quantization"), stream_parameter(), timeout_parameter(),
               optional("kernel"), doc);
  };
  const auto define_combine = [&](const char* name, auto function, const char* doc) {
    router.def(name, function, route, rows, tokens, optional("weights"), nb::kw_only(),
               optional("row_values"), optional("values"), optional("row_length"),
               stream_parameter(), timeout_parameter(), optional("kernel"), doc);
  };
  define_dispatch(
      "dispatch", dispatch<Extent::whole>,
      "Sends tokens to their experts' ranks, and fills rows with those that come here.");
  define_combine("combine", combine<Extent::whole>,
                 "Sends rows back, and fills tokens with the weighted sum of each one's.");
  define_dispatch("send_dispatch", dispatch<Extent::send>, "The first half of a dispatch.");
  define_combine("send_combine", combine<Extent::send>, "The first half of a combine.");
  router
      .def("receive", receive, nb::kw_only(), stream_parameter(), timeout_parameter(),
           "The second half. Until then the first half's operands belong to the router.")
      .def("resolve", resolve, route, nb::kw_only(), stream_parameter(), timeout_parameter(),
           "Finds a route's counts and offsets before any row moves.");
}

}  // namespace

void bind_router(nb::module_& module) {
  bind_route(module);
  nb::class_<BoundRouter> router(module, "Router",
                                 "Dispatch and combine for a mixture of experts, on one group.");
  bind_transfers(router);
  router
      .def("__init__", make_router, "group"_a, nb::kw_only(), "experts"_a.none(), "top_k"_a.none(),
           "hidden"_a.none(), "max_tokens"_a.none(), "dtype"_a.none() = "bfloat16",
           "layout"_a.none() = "by_expert", "alignment"_a.none() = 1,
           "local_experts"_a = nb::none(), "scale_bytes"_a.none() = 0)
      .def("route", new_route, "expert_ids"_a.none(), "storage"_a = nb::none(),
           "A route for tokens x top_k expert ids, with -1 for none. It launches nothing.")
      .def("resolved_route", resolved_route, "tokens"_a.none(), "storage"_a.none(),
           "The route that was resolved in storage, or in memory of which that is a copy.")
      .def("set_map", set_map, "placement"_a.none(), nb::kw_only(), stream_parameter(),
           timeout_parameter(), "Rank r now holds the experts placement[r], in that order.")
      .def(
          "route_bytes",
          [](const BoundRouter& self, Object tokens) {
            return self.share()->router.route_bytes(to_integer<std::size_t>(tokens, "tokens"));
          },
          "tokens"_a.none(), "The storage that a route needs.")
      .def_prop_ro("experts", option<&RouterOptions::experts>)
      .def_prop_ro("top_k", option<&RouterOptions::top_k>)
      .def_prop_ro("hidden", option<&RouterOptions::hidden>)
      .def_prop_ro("max_tokens", option<&RouterOptions::max_tokens>)
      .def_prop_ro("dtype", named_option<&RouterOptions::type>)
      .def_prop_ro("layout", named_option<&RouterOptions::layout>)
      .def_prop_ro("alignment", option<&RouterOptions::alignment>)
      .def_prop_ro("local_experts", option<&RouterOptions::local_experts>)
      .def_prop_ro("scale_bytes", option<&RouterOptions::scale_bytes>)
      .def_prop_ro("map", router_property<&Router::map>, "Each rank's experts.")
      .def_prop_ro("max_rows", router_property<&Router::max_rows>,
                   "Enough for any routing in which no token names an expert twice.")
      .def_prop_ro("scratch_bytes", router_property<&Router::scratch_bytes>)
      .def_prop_ro("closed", &BoundRouter::is_closed)
      .def("close", &BoundRouter::close, "Lets go of the router's memory and of its group.")
      .def("__enter__", [](nb::pointer_and_handle<BoundRouter> self) { return nb::borrow(self.h); })
      .def("__exit__", [](BoundRouter& self, const nb::args& /*exception*/) { self.close(); });
}

}  // namespace symmem::python
