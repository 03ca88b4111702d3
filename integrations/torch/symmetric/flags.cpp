#include "symmetric/flags.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include <c10/core/DeviceGuard.h>

#include <symmem/adapter.hpp>

#include "convert.hpp"
#include "deadline.hpp"
#include "errors.hpp"
#include "symmetric/gil.hpp"

namespace symmem::pytorch::symmetric {
namespace {

/// The kernels' library lies beside the core library.
const FlagKernels& open_kernels() {
  Dl_info core{};
  dladdr(reinterpret_cast<const void*>(&Device::cpu), &core);
  const std::string_view neighbour = core.dli_fname;
  const std::string path =
      c10::str(neighbour.substr(0, neighbour.rfind('/') + 1), kFlagKernelsLibrary);
  void* library = dlopen(path.c_str(), RTLD_NOW);
  const void* kernels = library != nullptr ? dlsym(library, kFlagKernelsSymbol) : nullptr;
  if (kernels == nullptr) throw Error(ErrorCode::system, dlerror());
  return *static_cast<const FlagKernels*>(kernels);
}

template <class Use>
void on_gpu(OrderedGroup& ordered, const Use& use) {
  static const FlagKernels& kernels = open_kernels();
  const c10::DeviceGuard restore(ordered.device());
  ordered.group().device().select();  // A new thread has no context yet.
  if (const char* failure = use(kernels)) {
    throw Error(ErrorCode::system, c10::str("a kernel for signals failed: ", failure));
  }
}

[[noreturn]] void give_up(OrderedGroup& ordered, ErrorCode code, int peer,
                          const std::string& message) {
  ordered.group().abort(message);
  throw as_report(ordered.group(), {code, message, peer});
}

/// Any store may end the wait, so there is nothing to sleep on.
template <class Condition>
void poll_pad(OrderedGroup& ordered, const GroupHandle& limits, const char* what, int peer,
              const Condition& condition) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds kYieldFor{200};
  constexpr std::chrono::microseconds kLongestNap{500};
  const std::chrono::nanoseconds timeout(limits.timeout_ns);

  if (condition()) return;
  const WithoutGil unlocked;
  const auto name = [&] { return rank_name(ordered.group().global_ranks(), peer); };
  Deadline deadline(timeout);
  for (const Clock::time_point start = Clock::now(); !condition();) {
    const Clock::duration waited = Clock::now() - start;
    if (waited < kYieldFor) {
      std::this_thread::yield();
      continue;
    }
    ordered.require_healthy();
    if (ordered.group().has_left(peer)) {
      if (condition()) return;    // It did its part just before.
      ordered.require_healthy();  // Or it left because of a fault, and is not to blame.
      give_up(ordered, ErrorCode::peer_lost, peer,
              c10::str(name(), " has ended, and had yet", what));
    }
    if (deadline.has_passed()) {
      give_up(ordered, ErrorCode::timeout, peer,
              c10::str("waited ", Timeout(timeout).count(), " s for ", name(), what));
    }
    std::this_thread::sleep_for(std::min<Clock::duration>(waited / 4, kLongestNap));
  }
}

bool try_flip(std::uint32_t& slot, std::uint32_t from, std::uint32_t to, std::memory_order order) {
  return std::atomic_ref(slot).compare_exchange_strong(from, to, order, std::memory_order_relaxed);
}

}  // namespace

void prepare_flags(OrderedGroup& ordered) {
  if (ordered.device().is_cpu()) return;
  on_gpu(ordered, [](const FlagKernels& kernels) { return kernels.load(); });
}

void exchange_signals(OrderedGroup& ordered, const PadCall& call) {
  ordered.require_healthy();
  if (ordered.device().is_cuda()) {
    ordered.in_order([&](StreamView stream) {
      on_gpu(ordered, [&](const FlagKernels& kernels) { return kernels.exchange(call, stream); });
    });
    return;
  }
  for (int peer = call.receivers.first; call.receivers.contains(peer); ++peer) {
    poll_pad(ordered, call.group, " to take an earlier signal", peer, [&] {
      return try_flip(call.slot_to(peer), kLowered, kRaised, std::memory_order_release);
    });
  }
  for (int peer = call.senders.first; call.senders.contains(peer); ++peer) {
    poll_pad(ordered, call.group, " to signal", peer, [&] {
      return try_flip(call.slot_from(peer), kRaised, kLowered, std::memory_order_acquire);
    });
  }
}

void await_flag_on_gpu(OrderedGroup& ordered, const FlagWait& wait) {
  ordered.note_launch();
  on_gpu(ordered, [&](const FlagKernels& kernels) {
    return kernels.await(wait, current_stream(ordered.device()));
  });
}

}  // namespace symmem::pytorch::symmetric
