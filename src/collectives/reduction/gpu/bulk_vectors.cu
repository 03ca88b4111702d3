#include "collectives/reduction/gpu/bulk_launch.cuh"

namespace symmem::reduction {

Protocol load_bulk_vectors(const gpu::Launcher& launcher) {
  if constexpr (arch::kSpecializes) {
    return bulk::Launch<device::Alignment::vectors>::load(launcher);
  } else {
    return load_bulk_any(launcher);
  }
}

}  // namespace symmem::reduction
