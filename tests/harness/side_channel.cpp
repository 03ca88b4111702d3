#include "harness/side_channel.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <new>
#include <thread>

namespace symmem::test {
namespace {

constexpr std::size_t kNoteBytes = 2048;

}  // namespace

struct SideChannel::RankSlot {
  std::atomic<std::uint64_t> meetings = 0;
  std::atomic<bool> excused = false;
  std::atomic<bool> abandoned = false;
  std::array<std::byte, kNoteBytes> note = {};
};

SideChannel::SideChannel(int ranks) {
  const auto count = static_cast<std::size_t>(ranks);
  void* memory = ::mmap(nullptr, count * sizeof(RankSlot), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  slots_ = {static_cast<RankSlot*>(memory), count};
  std::ranges::uninitialized_value_construct(slots_);
}

SideChannel::~SideChannel() { ::munmap(slots_.data(), slots_.size_bytes()); }

void SideChannel::meet(int rank) {
  RankSlot& mine = slots_[rank];
  const std::uint64_t meeting = ++mine.meetings;
  for (const RankSlot& slot : slots_) {
    for (int polls = 0; slot.meetings < meeting && !slot.excused; ++polls) {
      if (mine.abandoned) throw Abandoned{};
      std::this_thread::sleep_for(std::chrono::microseconds(polls < 100 ? 20 : 1000));
    }
  }
}

void SideChannel::all_gather(int rank, std::span<const std::byte> mine, std::span<std::byte> all) {
  for (std::size_t done = 0; done < mine.size(); done += kNoteBytes) {
    const std::size_t bytes = std::min(kNoteBytes, mine.size() - done);
    std::copy_n(&mine[done], bytes, slots_[rank].note.data());
    meet(rank);
    for (std::size_t peer = 0; peer < slots_.size(); ++peer) {
      std::copy_n(slots_[peer].note.data(), bytes, &all[peer * mine.size() + done]);
    }
    meet(rank);
  }
}

void SideChannel::excuse(int rank) { slots_[rank].excused = true; }

void SideChannel::abandon() {
  for (RankSlot& slot : slots_) slot.abandoned = true;
}

void SideChannel::clear() {
  for (RankSlot& slot : slots_) {
    slot.meetings = 0;
    slot.excused = false;
    slot.abandoned = false;
  }
}

std::uint64_t SideChannel::progress() const {
  std::uint64_t sum = 0;
  for (const RankSlot& slot : slots_) sum += slot.meetings;
  return sum;
}

}  // namespace symmem::test
