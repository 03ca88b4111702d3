#include "bootstrap/phase.hpp"

#include <new>
#include <string>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "bootstrap/blame.hpp"

namespace symmem::bootstrap {

static_assert(Payload::kMaxBytes == Message::kMaxPayloadBytes);

Phase::Phase(const Member& member, std::string_view name, const std::function<Payload()>& step)
    : member_(member),
      report_{.rank = member.rank,
              .size = member.size,
              .phase = std::string(name.substr(0, Message::kMaxPhaseBytes))} {
  try {
    Payload payload = step();
    require(payload.bytes.size() <= Payload::kMaxBytes, name, ": the payload is too large");
    report_.kind =
        payload.descriptor ? Message::Kind::result_with_descriptor : Message::Kind::result;
    report_.payload = std::move(payload.bytes);
  } catch (const Error& error) {
    record_failure(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    record_failure(ErrorCode::out_of_memory, "the heap is exhausted");
  } catch (const std::exception& error) {
    record_failure(ErrorCode::system, error.what());
  }
}

void Phase::record_failure(ErrorCode code, std::string_view text) {
  failure_ = std::current_exception();
  report_.kind = Message::Kind::failure;
  report_.code = code;
  report_.payload = to_payload(text);
}

void Phase::rethrow() const {
  if (failure_) std::rethrow_exception(failure_);
}

std::vector<Payload> Phase::conclude(std::span<const Message> reports) const {
  rethrow();
  for (const Message& theirs : reports) {
    if (theirs.kind != Message::Kind::failure) continue;
    throw report_blame(member_,
                       {ErrorCode::aborted,
                        concat(member_, ": ", report_.phase, ": ", member_.names(theirs.rank),
                               " failed with ", theirs.code, ": ", printable(theirs.text())),
                        theirs.rank});
  }
  std::vector<Payload> payloads;
  for (const Message& theirs : reports) {
    if (theirs.phase != report_.phase) {
      throw Error(ErrorCode::mismatch,
                  concat(member_, ": ", report_.phase, ": ", member_.names(theirs.rank), " called ",
                         printable(theirs.phase)),
                  theirs.rank);
    }
    payloads.push_back({theirs.payload, nullptr});
  }
  return payloads;
}

}  // namespace symmem::bootstrap
