#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <symmem/device/arch/isa.cuh>

namespace symmem::detail {

inline constexpr unsigned kPollsPerCheck = 1024;
inline constexpr unsigned kPollsPerNote = 16;

/// symmem's only spin loop. Returns true once `done()` does, and false once `give_up(nanoseconds
/// waited)` does. The latter is asked a few times a millisecond, first with 0, so a short wait
/// never pays for it. `note(whether it is the first)` is called every few microseconds.
template <class Done, class GiveUp, class Note = std::nullptr_t>
__device__ __forceinline__ bool spin_until(Done done, GiveUp give_up, Note note = nullptr) {
  constexpr bool kNotes = !std::is_null_pointer_v<Note>;
  std::uint64_t start = 0;
  isa::reconverge();  // Other lanes of the wave may have yet to send what the peer waits for.
#pragma unroll 1
  for (unsigned polls = 1; !done(); ++polls) {
    if (polls % (kNotes ? kPollsPerNote : kPollsPerCheck) == 0) [[unlikely]] {
      if constexpr (kNotes) {
        note(polls == kPollsPerNote);
        if (polls % kPollsPerCheck != 0) continue;
      }
      const std::uint64_t now = isa::global_nanoseconds();
      if (start == 0 || now < start) start = now;  // The driver may set the timer back.
      if (give_up(now - start)) return false;
    }
  }
  return true;
}

}  // namespace symmem::detail
