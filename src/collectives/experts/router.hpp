// What stands behind the public `Router` and `Route`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <variant>

#include <symmem/router.hpp>

#include "collectives/experts/expert_map.hpp"
#include "collectives/experts/form.hpp"
#include "collectives/experts/route_pool.hpp"
#include "runtime/calls/region.hpp"

namespace symmem::experts {

struct RouteState {
  std::shared_ptr<RoutePool> pool;  // Its router's, by which that knows it.
  std::shared_ptr<std::byte> loan;  // Null if the storage is the caller's.
  runtime::Region storage;
  runtime::Region ids;
  int tokens;
  int bins;
  bool on_host;
  bool resolved;
};

/// A dispatch or a combine that has been checked.
struct Transfer {
  std::shared_ptr<RouteState> state;
  RoutePlan route;
  runtime::Region input;
  runtime::Region output;
  std::variant<Dispatch, Combine> plan;
  plan::Signature signature = {};  // Of its send.
};

class Router {
 public:
  /// Collective set-up.
  Router(Group owner, const RouterOptions& wanted);

  /// As signatures have it.
  [[nodiscard]] std::uint32_t number() const { return static_cast<std::uint32_t>(scratch->id()); }

  [[nodiscard]] std::size_t route_bytes(std::size_t tokens) const;

  /// With no `storage`, it borrows some. With no `ids`, the route is resolved already.
  [[nodiscard]] std::shared_ptr<RouteState> make_route(
      std::size_t tokens, const std::optional<runtime::Region>& ids,
      std::optional<Span<std::byte>> storage) const;

  /// Replaces the map's tables, in the order of `stream`.
  void write_tables(std::span<const std::int32_t> words, StreamView stream);

  Group group;
  RouterOptions options;
  Geometry geometry{};
  Placement placement;
  std::shared_ptr<runtime::Buffer> scratch;  // The transport's.
  std::unique_ptr<Transport> transport;
  std::shared_ptr<RoutePool> pool;
  std::optional<Transfer> sent;  // It awaits its receive.

 private:
  void set_up(runtime::Group& owner);

  Form* form_ = nullptr;
  // Not in the scratch: a kernel follows the map before it can find that its group is suspended.
  std::shared_ptr<std::int32_t> tables_;
  // A GPU's copy from pageable memory could block the launches that its stream is waiting for.
  std::shared_ptr<backend::Allocation> staging_;
  std::shared_ptr<backend::Event> staging_read_;
};

}  // namespace symmem::experts
