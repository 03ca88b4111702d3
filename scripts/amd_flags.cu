// For amd_assembly.py: a kernel for each way to touch a flag. A plain access beside it shows where
// the fences go.
#include <symmem/device/arch/packet.cuh>
#include <symmem/device/kernel.cuh>

using namespace symmem;
using std::memory_order_acquire, std::memory_order_relaxed, std::memory_order_release;

#define SYMMEM_PROBE(name, ...)                                         \
  __global__ void name(std::uint64_t* flags, std::uint16_t* data) {     \
    [[maybe_unused]] std::uint64_t* flag = flags + 2 * threadIdx.x;     \
    [[maybe_unused]] auto* narrow = device::as<std::uint32_t>(flag);    \
    [[maybe_unused]] auto* packet = device::as<device::Packet>(flag);   \
    [[maybe_unused]] auto* dense = device::as<arch::DensePacket>(flag); \
    [[maybe_unused]] std::uint16_t& word = data[threadIdx.x];           \
    __VA_ARGS__;                                                        \
  }

SYMMEM_PROBE(load_relaxed_32, word = device::load_flag(narrow, memory_order_relaxed))
SYMMEM_PROBE(load_relaxed_64, word = device::load_flag(flag, memory_order_relaxed))
SYMMEM_PROBE(load_acquire_32, word = device::load_flag(narrow, memory_order_acquire))
SYMMEM_PROBE(load_acquire_64, word = device::load_flag(flag, memory_order_acquire))

SYMMEM_PROBE(store_relaxed_32, device::store_flag(narrow, 1, memory_order_relaxed))
SYMMEM_PROBE(store_relaxed_64, device::store_flag(flag, 1, memory_order_relaxed))
SYMMEM_PROBE(store_release_32, word = 1, device::store_flag(narrow, 1, memory_order_release))
SYMMEM_PROBE(store_release_64, word = 1, device::store_flag(flag, 1, memory_order_release))

SYMMEM_PROBE(add_relaxed_32, device::add_to_flag(narrow, 1, memory_order_relaxed))
SYMMEM_PROBE(add_relaxed_64, device::add_to_flag(flag, 1, memory_order_relaxed))
SYMMEM_PROBE(add_release_32, word = 1, device::add_to_flag(narrow, 1, memory_order_release))
SYMMEM_PROBE(add_release_64, word = 1, device::add_to_flag(flag, 1, memory_order_release))

SYMMEM_PROBE(fence, word = 1, device::fence())
SYMMEM_PROBE(acquire_later, device::load_flag(flag, memory_order_relaxed),
             detail::isa::acquire(flag))
SYMMEM_PROBE(sync_block, word = 1, device::Block::sync())

SYMMEM_PROBE(store_packet, device::store_packet(packet, {1, 2}))
SYMMEM_PROBE(load_packet, word = device::load_packet(packet).flag)
SYMMEM_PROBE(store_dense_packet, arch::store_if(true, dense, {}))
SYMMEM_PROBE(load_dense_packet, word = arch::load(dense).has_flag({1, arch::kHalvedPackets}))
