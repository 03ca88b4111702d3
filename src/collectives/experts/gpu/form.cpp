// A router on a GPU.
#include "collectives/experts/form.hpp"

#include <limits>

#include "backend/gpu/engine.hpp"
#include "base/fail.hpp"
#include "collectives/experts/gpu/layout.hpp"
#include "collectives/experts/gpu/protocols.hpp"

namespace symmem::experts {
namespace on_gpu {
namespace {

class GpuTransport final : public Transport {
 public:
  GpuTransport(gpu::Engine& engine, const GpuRouter& router)
      : engine_(engine), dispatch_(load_dispatch(router)), combine_(load_combine(router)) {}

  void resolve(const backend::Call& call, const RoutePlan& route) override {
    Dispatch nothing{};
    nothing.capacity = std::numeric_limits<std::size_t>::max();
    dispatch({call, {}, {}}, route, nothing, Part::whole);
  }

  void dispatch(const backend::Collective& call, const RoutePlan& route, const Dispatch& plan,
                Part part) override {
    engine_.run(dispatch_, call, route, plan, part);
  }

  void combine(const backend::Collective& call, const RoutePlan& route, const Combine& plan,
               Part part) override {
    engine_.run(combine_, call, route, plan, part);
  }

 private:
  gpu::Engine& engine_;
  Protocol<Dispatch> dispatch_;
  Protocol<Combine> combine_;
};

class GpuForm final : public Form {
 public:
  explicit GpuForm(gpu::Engine& engine) : engine_(engine) {}

  [[nodiscard]] std::size_t transport_bytes(const Geometry& geometry) const override {
    if (!geometry.flat && geometry.ranks * geometry.local_experts > kMostBuckets) {
      fail(ErrorCode::unsupported, geometry.ranks, " ranks x ", geometry.local_experts,
           " local_experts are past the limit of ", kMostBuckets, " for by_expert on a GPU");
    }
    return ScratchLayout(geometry).bytes;
  }

  [[nodiscard]] std::size_t route_bytes(const Geometry& geometry, int /*tokens*/) const override {
    return RouteView::bytes(geometry);
  }

  std::unique_ptr<Transport> open(const Geometry& geometry, const runtime::Buffer& scratch,
                                  Map map) override {
    const gpu::Launcher launcher = engine_.launcher(scratch.handle().data);
    return std::make_unique<GpuTransport>(
        engine_, GpuRouter{launcher, scratch.copies()[launcher.group.rank], geometry, map,
                           engine_.target().thresholds.one_shot_packets});
  }

 private:
  gpu::Engine& engine_;
};

}  // namespace
}  // namespace on_gpu

const backend::Recipe<gpu::Engine> kGpuRecipe = backend::Recipe<gpu::Engine>::of<on_gpu::GpuForm>();

}  // namespace symmem::experts
