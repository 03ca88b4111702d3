// For whole_packets.py: kernels that use one word of a packet. A load that ptxas narrows here, it
// may elsewhere split in two, which tears the packet.
#include <symmem/device/arch/packet.cuh>
#include <symmem/device/packet.cuh>

__global__ void first_word(const symmem::arch::DensePacket* slot, unsigned* word) {
  *word = symmem::arch::load(slot).raw[0];
}

__global__ void low_half(const symmem::device::Packet* slot, unsigned* word) {
  *word = static_cast<unsigned>(symmem::device::load_packet(slot).data);
}
