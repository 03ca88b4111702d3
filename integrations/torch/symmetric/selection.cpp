// Makes symmem the back end of PyTorch's symmetric memory, for one type of device.

#include <mutex>
#include <set>

#include "symmetric/allocator.hpp"
#include "symmetric/kernel.hpp"

namespace symmem::pytorch::symmetric {
namespace {

struct Silence final : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

void replace_kernels(c10::DeviceType type) {
  Silence silence;  // PyTorch warns of what the user has just asked for.
  const c10::WarningUtils::WarningHandlerGuard quiet(&silence);
  auto& library =
      *new torch::Library(torch::Library::IMPL, "symm_mem", std::nullopt, __FILE__, __LINE__);
  add_collective_kernels({library, type});
  add_signal_kernels({library, type});
  add_uneven_kernels({library, type});
}

void select_back_end(c10::Device device) {
  static std::mutex mutex;
  static std::set<c10::DeviceType> selected;
  const std::scoped_lock lock(mutex);
  if (selected.contains(device.type())) return;

  // A name stands for one allocator at a time, so both types of device can use the same.
  const auto& allocator = Allocator::of(device.type());
  c10d::symmetric_memory::register_availability(allocator->name(), allocator);
  try {
    c10d::symmetric_memory::set_backend(allocator->name());
  } catch (const c10::Error& error) {
    TORCH_CHECK(false, "symmem must be selected before the first use of symmetric memory on any ",
                "device. PyTorch says: ", error.what_without_backtrace());
  }
  replace_kernels(device.type());
  selected.insert(device.type());
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(symmem, library) {
  library.def("_use_for_symmetric_memory(Device device) -> ()", kernel<select_back_end>());
}

}  // namespace symmem::pytorch::symmetric
