#include "backend/gpu/meter.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstring>
#include <thread>
#include <utility>

#include <symmem/arithmetic.hpp>

#include "backend/gpu/launcher.hpp"
#include "status/clock.hpp"

namespace symmem::gpu {
namespace {

static_assert(sizeof(detail::Totals) <= 4 * kKiB && offsetof(detail::Recording, totals) == 0);

/// A kernel that has not shown its wait for this long is no longer in it. On a GPU that processes
/// share by time slices, it may go unheard for a tick or two.
constexpr std::int64_t kShownWaitLastsNs = 60'000'000;

/// The copy of the totals takes microseconds, unless the driver has put it in a hardware queue
/// behind a stuck stream. The totals before it then stand.
constexpr std::int64_t kDownloadPatienceNs = 250'000'000;

std::uint64_t load_word(std::uint64_t& word) {
  return std::atomic_ref(word).load(std::memory_order_relaxed);
}

}  // namespace

void label_call(const Meter& meter, const backend::Call& call, GroupHandle& group) {
  group.internal.row = meter.recorder().row_of(call.signature);
  group.internal.bytes = call.bytes;
  group.internal.traces = meter.recorder().traces() && group.internal.row != 0;
}

Meter::Meter(Context& context, status::Recorder& recorder, detail::Recording* on_device,
             detail::WaitStatus& waits)
    : context_(context),
      recorder_(recorder),
      on_device_(on_device),
      waits_(waits),
      events_(recorder.traces() ? std::make_unique<EventRing>(context, on_device) : nullptr),
      landing_(context.pinned_page()) {}

void Meter::refresh() {
  status::RankSet grown;
  for (int rank = 0; rank < recorder_.size(); ++rank) {
    const std::uint64_t total = load_word(waits_.waited_ns[rank]);
    grown[rank] = std::exchange(waited_ns_.at(rank), total) != total;
    recorder_.raise_waited(rank, static_cast<std::int64_t>(total));
  }
  if (const std::uint64_t shown_at = load_word(waits_.shown_at); shown_at != shown_at_) {
    shown_at_ = shown_at;
    seen_at_ = status::now_ns();
    show_long_wait();
    if (grown.any()) show_awaited(grown);
  } else if (seen_at_ != 0 && status::now_ns() - seen_at_ > kShownWaitLastsNs) {
    seen_at_ = 0;
    std::get<status::Header::kOnDevice>(recorder_.header().calls).began = 0;
    show_awaited({});
  }
  if (events_) events_->drain(recorder_);
}

void Meter::show_long_wait() {
  status::CallSlot& slot = std::get<status::Header::kOnDevice>(recorder_.header().calls);
  const std::array words{load_word(waits_.operation[0]), load_word(waits_.operation[1])};
  slot.signature.store(std::bit_cast<plan::Signature>(words));
  slot.number = load_word(waits_.number);
  slot.row = static_cast<std::uint8_t>(load_word(waits_.row));
  const auto length_ns = static_cast<std::int64_t>(load_word(waits_.length_ns));
  slot.began = status::cycles() - status::to_cycles(length_ns);
}

void Meter::show_awaited(const status::RankSet& ranks) {
  status::show_waits(recorder_, std::exchange(awaited_, ranks), ranks);
}

void Meter::collect(std::span<detail::Tally> rows) {
  const std::scoped_lock lock(download_mutex_);
  if (!suspended_) download();
  std::ranges::copy(totals_.rows, rows.begin());
  for (int rank = 0; rank < recorder_.size(); ++rank) {
    recorder_.raise_waited(rank, static_cast<std::int64_t>(totals_.waited_ns[rank]));
  }
}

void Meter::set_suspended(bool suspended) noexcept {
  const std::scoped_lock lock(download_mutex_);
  try {
    if (suspended && !suspended_) {
      download();
      context_.borrow_stream(context_.private_stream())->synchronize();  // Its copy may be late.
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the suspend meets the same error.
  }
  suspended_ = suspended;
}

void Meter::download() {
  const auto stream = context_.borrow_stream(context_.private_stream());
  context_.copy(landing_.get(), on_device_, sizeof(totals_), stream->view());
  const std::int64_t deadline = status::now_ns() + kDownloadPatienceNs;
  for (bool late = false; !stream->query(); late = status::now_ns() > deadline) {
    if (late) return;
    std::this_thread::yield();
  }
  std::memcpy(&totals_, landing_.get(), sizeof(totals_));
}

}  // namespace symmem::gpu
