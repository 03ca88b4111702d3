#include "collectives/reduction/gpu/bulk_launch.cuh"

namespace symmem::reduction {

Protocol load_bulk_vectors(const gpu::Launcher& launcher) {
  return bulk::Launch<device::Alignment::vectors>::load(launcher);
}

}  // namespace symmem::reduction
