#include <symmem/error.hpp>

#include "doctor/packets.hpp"

namespace symmem::cli {

void exchange_packets_on_gpu(Group& /*group*/, StreamView /*stream*/, Damage /*damage*/,
                             PacketTally& /*tally*/) {
  throw Error(ErrorCode::unsupported, "this build has no GPU back end");
}

}  // namespace symmem::cli
