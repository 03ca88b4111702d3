#include "status/call.hpp"

#include <span>
#include <type_traits>

namespace symmem::status {
namespace {

template <class T>
void add_to(std::atomic<T>& counter, std::type_identity_t<T> amount, bool alone) {
  if (alone) {
    counter.store(counter.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  } else {
    counter.fetch_add(amount, std::memory_order_relaxed);
  }
}

void fill_slot(CallSlot& slot, const plan::Signature& signature, std::uint8_t row) {
  slot.signature.store(signature);
  slot.row.store(row, std::memory_order_relaxed);
  if (is_collective(signature.operation)) add_to(slot.number, 1, /*alone=*/true);
}

CallSlot* claim_slot(Header& header, const plan::Signature& signature, std::int64_t now) {
  if (is_collective(signature.operation)) {
    CallSlot& slot = std::get<Header::kCollective>(header.calls);
    slot.began.store(now, std::memory_order_relaxed);
    return &slot;
  }
  for (CallSlot& slot : std::span(header.calls).subspan(Header::kOthers)) {
    std::int64_t idle = 0;
    if (slot.began.compare_exchange_strong(idle, now, std::memory_order_relaxed)) return &slot;
  }
  return nullptr;
}

}  // namespace

void TimedCall::begin(Recorder& recorder, const plan::Signature& signature, std::uint64_t bytes) {
  row_ = recorder.row_of(signature);
  recorder_ = &recorder;
  signature_ = &signature;
  bytes_ = bytes;
  began_ = cycles();
  slot_ = claim_slot(recorder.header(), signature, began_);
  if (slot_ != nullptr) fill_slot(*slot_, signature, row_);
}

void TimedCall::finish() noexcept {
  if (recorder_ == nullptr) return;
  const std::int64_t length = cycles() - began_;
  const bool collective = is_collective(signature_->operation);
  Row& row = recorder_->header().rows[row_];
  add_to(row.calls, 1, collective);
  add_to(row.bytes, bytes_, collective);
  add_to(row.cycles, length, collective);

  if (recorder_->traces()) [[unlikely]] {
    const std::int64_t end = now_ns();
    detail::Event event = event_of(*signature_, end - to_ns(cycles() - began_), end);
    event.bytes = bytes_;
    event.number = collective ? slot_->number.load(std::memory_order_relaxed) : 0;
    event.row = row_;
    recorder_->trace(event);
  }
}

void note_queued(Recorder& recorder, const plan::Signature& signature) {
  Header& header = recorder.header();
  header.queued.fetch_add(1, std::memory_order_relaxed);
  const bool collective = is_collective(signature.operation);
  fill_slot(header.calls[collective ? Header::kCollective : Header::kOthers], signature,
            recorder.row_of(signature));
}

}  // namespace symmem::status
