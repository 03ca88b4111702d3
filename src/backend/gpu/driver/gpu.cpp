#include "backend/gpu/driver/gpu.hpp"

#include <symmem/device/arch/parameters.hpp>
#include "backend/gpu/driver/kernels.hpp"
#include "backend/gpu/driver/links.hpp"
#include "backend/gpu/driver/probe.hpp"
#include "backend/gpu/engine.hpp"
#include "backend/gpu/local.hpp"

namespace symmem::gpu {
namespace {

CUdevice device_at(const Driver& driver, int ordinal) {
  CUdevice device = 0;
  driver.cuDeviceGet(&device, ordinal);
  return device;
}

}  // namespace

Gpu::Gpu(Process& process, int ordinal)
    : process_(process),
      driver_(process.driver()),
      ordinal_(ordinal),
      device_(device_at(driver_, ordinal)),
      uuid_(find_uuid()) {}

void Gpu::start() {
  const std::scoped_lock lock(start_mutex_);
  if (started_.load(std::memory_order_relaxed)) return;

  context_ = retain_context(driver_, device_);
  process_.reaper().start();
  const RelaxedScope scope(driver_, context_);
  private_stream_ = gpu::create_private_stream(driver_);
  started_.store(true, std::memory_order_release);
}

void Gpu::prepare() {
  if (prepared_) return;
  load(write_value_kernel());
  load(wait_value_kernel());
  load(known_sum_kernel());
  load(send_probes_kernel());
  load(check_probes_kernel());
  pinned_page();  // Fills the pool.
  prepared_ = true;
}

Kernel Gpu::load(const void* symbol) {
  {
    const std::scoped_lock lock(kernels_mutex_);
    if (const auto known = kernels_.find(symbol); known != kernels_.end()) return known->second;
  }

  // Loading may wait for the device. The mutex is free meanwhile, so that other threads can still
  // look up the kernels that are loaded.
  const Kernel kernel = load_anew(symbol);
  const std::scoped_lock lock(kernels_mutex_);
  return kernels_[symbol] = kernel;
}

int Gpu::attribute(CUdevice_attribute which) const {
  int value = 0;
  driver_.cuDeviceGetAttribute(&value, which, device_);
  return value;
}

bool Gpu::needs_self_test() const noexcept { return arch::kPortable; }

void Gpu::select() { make_current(driver_, context()); }

void Gpu::synchronize() {
  {
    const auto scope = enter();
    watchdog_.wait(std::nullopt, [&] { await_all_work(); });
  }
  process_.reaper().flush();
}

void Gpu::copy(void* destination, const void* source, std::size_t bytes, StreamView stream) {
  if (copy_within_host_memory(destination, source, bytes, stream)) return;
  const auto enqueue = [&] {
    driver_.cuMemcpyAsync(device_pointer(destination), device_pointer(source), bytes,
                          stream.native());
  };
  // A copy of pageable memory waits for the stream.
  watchdog_.wait(stream, [&] { submit(stream, enqueue); });
}

void Gpu::fill(void* destination, std::uint8_t value, std::size_t bytes, StreamView stream) {
  submit(stream, [&] {
    driver_.cuMemsetD8Async(device_pointer(destination), value, bytes, stream.native());
  });
}

void Gpu::fill32(void* destination, std::uint32_t value, std::size_t count, StreamView stream) {
  submit(stream, [&] {
    driver_.cuMemsetD32Async(device_pointer(destination), value, count, stream.native());
  });
}

void Gpu::upload(void* destination, const void* source, std::size_t bytes) {
  if (bytes == 0) return;
  run_now([&](CUstream stream) {
    driver_.cuMemcpyAsync(device_pointer(destination), device_pointer(source), bytes, stream);
  });
}

void Gpu::zero_now(void* data, std::size_t bytes) {
  run_now(
      [&](CUstream stream) { driver_.cuMemsetD8Async(device_pointer(data), 0, bytes, stream); });
}

void Gpu::retire(std::shared_ptr<void> resource) noexcept {
  process_.reaper().retire(std::move(resource));
}

void Gpu::retire_behind(const GroupHandle& group, std::shared_ptr<void> resource) noexcept {
  process_.reaper().retire(std::move(resource), group.internal.state);
}

void Gpu::follow(const GroupHandle& group, StreamView stream) {
  const ContextScope scope(driver_, context(), stream.native());
  process_.reaper().follow(group.internal.state, stream.native());
}

backend::Membership Gpu::join(bootstrap::Team& team, bootstrap::Health& health,
                              const Settings& settings, status::Recorder& recorder) {
  auto [choice, fell_back, mapper] = open_links(*this, team, settings);
  auto engine = make_engine(*this, team, health, *mapper, choice.topology, settings, recorder);
  return {std::move(mapper), std::move(engine), std::move(choice.reason), fell_back};
}

backend::LocalWork Gpu::load_local_work(const Settings& settings) {
  return make_local_work(*this, settings.max_blocks);
}

StreamView Gpu::private_stream() {
  context();  // Creates the stream on first use.
  return private_stream_;
}

std::shared_ptr<void> Gpu::pinned_page() { return pinned_pool_.take(context()); }

void* Gpu::device_address(void* pinned) {
  const auto scope = enter();
  CUdeviceptr address = 0;
  driver_.cuMemHostGetDevicePointer(&address, pinned, 0);
  return byte_pointer(address);
}

}  // namespace symmem::gpu
