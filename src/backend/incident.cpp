#include "backend/incident.hpp"

#include <bit>
#include <string>

#include <symmem/arithmetic.hpp>
#include "base/concat.hpp"
#include "base/text.hpp"

namespace symmem::backend {
namespace {

/// The awaited rank may itself be waiting, so a rank that never arrived is the better culprit.
int culprit(const Incident& incident) {
  if (incident.absent.none() || incident.absent[incident.peer]) return incident.peer;
  int rank = 0;
  while (!incident.absent[rank]) ++rank;
  return rank;
}

}  // namespace

std::string describe_message(std::uint64_t label) {
  const auto type = static_cast<DataType>(label & 0xF);
  const auto tag = static_cast<std::uint16_t>(label >> 4);
  return concat(message_bytes(label) / larger<std::size_t>(size_of(type), 1), " x ", type,
                tag != 0 ? concat(" with tag ", tag) : "");
}

bootstrap::Fault to_fault(const Incident& incident, const RankNames& names) {
  const bool collective = plan::is_collective(incident.signature.operation);
  const std::string call =
      concat(collective ? concat("call ", incident.call, ", ") : "", describe(incident.signature));
  const auto [first, second] = incident.evidence;
  const int peer = incident.peer;

  switch (incident.cause) {
    case Cause::timeout: {
      const int late = culprit(incident);
      return {ErrorCode::timeout,
              concat(call, ": waited ", describe_duration(incident.timeout), " for ", names(late)),
              late, bootstrap::RankSet(incident.absent).set(late)};
    }
    case Cause::peer_lost:
      return {ErrorCode::peer_lost, concat(call, ": ", names(peer), " has died or left the group"),
              peer, bootstrap::RankSet(incident.absent).set(peer)};
    case Cause::mismatch:
      return {ErrorCode::mismatch,
              concat(call, ": ", names(peer), " called ",
                     describe(std::bit_cast<plan::Signature>(incident.evidence))),
              peer};
    case Cause::message_mismatch:
      return {ErrorCode::mismatch,
              concat(call, ": expected ", describe_message(first), ", but ", names(peer), " sent ",
                     describe_message(second)),
              peer};
    case Cause::overlap:
      return {ErrorCode::invalid_argument,
              collective ? concat(call, ": it overlaps another collective of this group")
                         : concat(call, ": it overlaps another transfer with ", names(peer))};
    case Cause::bad_send_counts:
      return {
          ErrorCode::invalid_argument,
          concat(call, ": the send count for rank ", peer, " is ", static_cast<std::int64_t>(first),
                 ", which is negative or ends past the input's ", second, " elements")};
    case Cause::output_overflow:
      return {ErrorCode::invalid_argument,
              concat(call, ": the ", first, " elements received overflow the output's ", second)};
    case Cause::bad_argument:
      return {ErrorCode::invalid_argument,
              concat(call, ": peer ", static_cast<std::int64_t>(first), " or channel ",
                     static_cast<std::int64_t>(second), " is out of range")};
    case Cause::wrong_group_size:
      return {ErrorCode::invalid_argument,
              concat(call, ": a Mailbox for ", first, " ranks serves ", first / 2 + 1, " to ",
                     first, ", but the group has ", second, "; use dispatch_group_size")};
    case Cause::too_many_packets:
      return {ErrorCode::invalid_argument, concat(call, ": item ", first, " is past the ", second,
                                                  " that the packet slots hold")};
    case Cause::bad_tile_unit:
      return {ErrorCode::invalid_argument,
              concat(call, ": the tiles' unit is ", first, " bytes, but must be from 1 to ", second,
                     " with this many blocks")};
    case Cause::refused:
      return {ErrorCode::invalid_argument,
              concat(call, ": the kernel's work returned false, although no wait had failed")};
    case Cause::unknown_expert:
      return {ErrorCode::invalid_argument,
              concat(call, ": expert_ids[", second, "] is ", static_cast<std::int64_t>(first),
                     ", an unknown expert")};
    case Cause::too_many_rows:
      return {ErrorCode::invalid_argument, concat(call, ": the route gives this rank ", first,
                                                  " rows, but rows holds ", second)};
    case Cause::route_mismatch:
      return {ErrorCode::mismatch,
              concat(call, ": this rank's route was resolved by call ", first, ", but that of ",
                     names(peer), " by call ", second),
              peer};
    case Cause::bad_route:
      return {ErrorCode::invalid_argument, concat(call, ": the storage holds no route of ", first,
                                                  " tokens that this router has resolved")};
    case Cause::none:
    case Cause::group_failed: break;
  }
  return {ErrorCode::aborted, concat(call, ": the group has failed")};
}

}  // namespace symmem::backend
