#pragma once

#include <cstddef>
#include <memory>

#include "backend/call.hpp"
#include "backend/form.hpp"
#include "collectives/experts/plan.hpp"
#include "collectives/list.hpp"
#include "runtime/buffer.hpp"

namespace symmem::experts {

/// One router's state on one kind of engine. Its calls are collectives of the group, and between a
/// send and its receive it gets no other. `Signature::tag` numbers the router within the group.
///
/// It finds what only the device can see: `Cause::unknown_expert`, `too_many_rows` (the last offset
/// is past the capacity), `route_mismatch` and `bad_route`.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual void resolve(const backend::Call& call, const RoutePlan& route) = 0;
  virtual void dispatch(const backend::Collective& call, const RoutePlan& route,
                        const Dispatch& plan, Part part) = 0;
  virtual void combine(const backend::Collective& call, const RoutePlan& route, const Combine& plan,
                       Part part) = 0;
};

/// Makes the transports of a group's routers. Any member may throw to refuse a router.
class Form : public backend::Form {
 public:
  static constexpr plan::Operation kKey = plan::Operation::dispatch;

  /// The symmetric memory that such a router needs on each rank. All ranks must find the same.
  [[nodiscard]] virtual std::size_t transport_bytes(const Geometry& geometry) const = 0;

  /// A route's whole storage. It does not shrink as `tokens` grows.
  [[nodiscard]] virtual std::size_t route_bytes(const Geometry& geometry, int tokens) const = 0;

  /// Local, and a phase of set-up, so it may load kernels. The first `transport_bytes` of `scratch`
  /// are zeroed and the transport's. The buffer outlives the transport and its queued work.
  /// A suspend may zero them again, except between a send and its receive.
  virtual std::unique_ptr<Transport> open(const Geometry& geometry, const runtime::Buffer& scratch,
                                          Map map) = 0;
};

}  // namespace symmem::experts
