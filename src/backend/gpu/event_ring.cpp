#include "backend/gpu/event_ring.hpp"

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

#include "backend/gpu/protocols.hpp"
#include "status/clock.hpp"

namespace symmem::gpu {
namespace {

using detail::EventSlot;
using detail::kEventSlots;

/// From a kernel's reading of the timer until the host can see the event, at most.
constexpr std::int64_t kEventLatencyNs = 10'000;

EventSlot load_slot(EventSlot& slot) {
  const auto load = [](std::uint64_t& word) { return std::atomic_ref(word).load(); };
  EventSlot copy{load(slot.sequence), load(slot.checksum), {}};
  std::ranges::transform(slot.words, std::begin(copy.words), load);
  return copy;
}

}  // namespace

EventRing::EventRing(Context& context, detail::Recording* on_device)
    : memory_(context.allocate(kEventSlots * sizeof(EventSlot), MemoryKind::pinned_host, {})) {
  std::memset(memory_->data, 0, memory_->size);
  auto* slots = reinterpret_cast<std::byte*>(on_device) + offsetof(detail::Recording, slots);
  context.upload(slots, static_cast<const void*>(&memory_->data), sizeof(memory_->data));
  compare_clocks(context);
}

void EventRing::compare_clocks(Context& context) {
  constexpr int kReadings = 16;
  const Kernel kernel = context.load(read_timer_kernel());
  const auto stream = context.borrow_stream(context.private_stream());
  const auto timer = std::static_pointer_cast<std::uint64_t>(context.pinned_page());
  const void* address = context.device_address(timer.get());
  for (int reading = 0; reading < kReadings; ++reading) {
    drained_at_ = status::now_ns();
    context.launch(kernel, {1, 1}, static_cast<const void*>(&address), stream->view());
    stream->synchronize();
    offset_.not_before(*timer, drained_at_);
    offset_.not_after(*timer, status::now_ns());
  }
}

void EventRing::drain(const status::Recorder& recorder) {
  auto* slots = reinterpret_cast<EventSlot*>(memory_->data);
  const std::int64_t previous = std::exchange(drained_at_, status::now_ns());
  std::vector<detail::Event> events;
  while (events.size() < kEventSlots) {
    const EventSlot slot = load_slot(slots[next_ % kEventSlots]);
    if (slot.sequence < next_ || slot.checksum != slot.sum()) break;
    if (slot.sequence == next_) events.push_back(std::bit_cast<detail::Event>(slot.words));
    next_ = slot.sequence == next_ ? next_ + 1 : slot.sequence - kEventSlots + 1;  // If lapped.
  }

  // A call's event is sent as the call ends: since the last drain, and by now.
  const std::int64_t now = status::now_ns();
  for (const detail::Event& event : events) {
    if (event.awaited < 0) offset_.not_before(event.end_ns, previous - kEventLatencyNs);
  }
  for (const detail::Event& event : events) offset_.not_after(event.end_ns, now);
  for (detail::Event& event : events) {
    event.begin_ns = offset_.on_host(event.begin_ns);
    event.end_ns = offset_.on_host(event.end_ns);
    recorder.trace(event);
  }
}

}  // namespace symmem::gpu
