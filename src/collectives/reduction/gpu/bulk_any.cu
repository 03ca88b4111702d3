#include "collectives/reduction/gpu/bulk_launch.cuh"

namespace symmem::reduction {

Protocol load_bulk_any(const gpu::Launcher& launcher) {
  return bulk::Launch<device::Alignment::any>::load(launcher);
}

}  // namespace symmem::reduction
