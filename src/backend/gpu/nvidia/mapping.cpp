#include "backend/gpu/nvidia/mapping.hpp"

#include <algorithm>

#include <symmem/arithmetic.hpp>
#include "base/fail.hpp"

namespace symmem::gpu {

struct IpcMapping {
  explicit IpcMapping(Gpu& gpu) : holdings(gpu) {}

  Holdings holdings;
  CUdeviceptr address = 0;
};

namespace {

struct Offer {
  Block block;
  CUmemFabricHandle fabric = {};
  CUipcMemHandle ipc = {};
};

/// A process cannot open its own IPC handles, and has no need to.
CUdeviceptr use_directly(Gpu& gpu, const Seat& seat, const Block& block, Holdings& holdings) {
  Gpu& owner = *gpu.process().find_gpu(seat.gpu);
  if (&owner != &gpu) {
    const Outcome outcome = gpu.driver().cuCtxEnablePeerAccess.attempt(owner.context().handle, 0);
    if (outcome.result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) outcome.check();
  }
  holdings.keep(gpu.process().allocations().find(block.address));
  return block.address;
}

/// All groups and ranks of a context share one mapping of an allocation.
CUdeviceptr open_once(Gpu& gpu, const Seat& seat, const Offer& offer, Holdings& holdings) {
  const auto mapping = gpu.ipc_mappings().get({seat.process, offer.block.id}, [&] {
    auto opened = std::make_shared<IpcMapping>(gpu);
    opened->address = opened->holdings.open_ipc(offer.ipc, offer.block.size);
    return opened;
  });
  holdings.keep(mapping);
  return mapping->address;
}

}  // namespace

bootstrap::Parcel offer_block(Gpu& gpu, const Terms& terms, const Block& block) {
  Offer offer{.block = block};
  if (block.path != Path::legacy_ipc) {
    const Ticket ticket = export_handle(gpu.driver(), block.handle, block.path);
    offer.fabric = ticket.fabric;
    return bootstrap::Parcel::of(offer, ticket.descriptor);
  }
  const auto elsewhere = [&](const Seat& seat) { return seat.process != gpu.process().id(); };
  if (std::ranges::any_of(terms.seats, elsewhere)) {
    gpu.driver().cuIpcGetMemHandle(&offer.ipc, block.address);
  }
  return bootstrap::Parcel::of(offer);
}

void map_offers(Gpu& gpu, const Terms& terms, int rank,
                const std::vector<bootstrap::Parcel>& offers, Mapping& mapping) {
  std::size_t stride = 0;
  bool flat = true;
  for (const bootstrap::Parcel& parcel : offers) {
    const Block block = parcel.as<Offer>().block;
    flat &= block.path != Path::legacy_ipc;
    if (block.path != Path::legacy_ipc) stride = larger(stride, block.size);
  }

  Holdings& holdings = mapping.holdings;
  CUdeviceptr base = 0;
  if (stride != 0) {
    const std::size_t granularity = larger(terms.granularity, memory_granularity(gpu));
    stride = round_up(stride, granularity);
    base = holdings.reserve(stride * offers.size(), granularity);
  }

  const auto map_block = [&](int peer) {
    const auto offer = offers[peer].as<Offer>();
    const Seat& seat = terms.seats[peer];
    if (offer.block.path == Path::legacy_ipc) {
      if (peer == rank) return offer.block.address;
      return seat.process == gpu.process().id() ? use_directly(gpu, seat, offer.block, holdings)
                                                : open_once(gpu, seat, offer, holdings);
    }
    const Ticket ticket{offer.block.path, offer.fabric, offers[peer].descriptor};
    const CUdeviceptr address = base + peer * stride;
    holdings.map(address, offer.block.size,
                 peer == rank ? mapping.mine.handle : holdings.import_handle(ticket));
    return address;
  };
  for (int peer = 0; peer < static_cast<int>(offers.size()); ++peer) {
    try {
      mapping.blocks.push_back(byte_pointer(map_block(peer)));
    } catch (const Error& error) {
      fail(error.code(), "cannot map the memory of rank ", peer, ": ", error.what());
    }
  }
  mapping.stride = flat ? stride : 0;
}

}  // namespace symmem::gpu
