#include "backend/host/protocols/posts.hpp"

#include <cstddef>

namespace symmem::host {
namespace {

constexpr std::chrono::milliseconds kFresh{200};  // Many naps, as a woken rank may lack a core.
constexpr RankSet kWord(~std::uint64_t{0});

}  // namespace

void Post::say_blocked_on(const RankSet& ranks) {
  for (std::size_t word = 0; word < awaited.size(); ++word) {
    awaited[word].store((ranks >> (64 * word) & kWord).to_ullong(), std::memory_order_relaxed);
  }
  blocked_at.store(Clock::now(), std::memory_order_release);  // Pairs with `blocked_on`.
}

RankSet Post::blocked_on() const {
  RankSet ranks;
  if (Clock::now() - blocked_at.load(std::memory_order_acquire) > kFresh) return ranks;
  for (std::size_t word = 0; word < awaited.size(); ++word) {
    ranks |= RankSet(awaited[word].load(std::memory_order_relaxed)) << (64 * word);
  }
  return ranks;
}

void Post::say_arrived(std::int64_t time) {
  auto& [first, second] = arrivals;
  (first < second ? first : second).store(time, std::memory_order_relaxed);
}

std::int64_t Post::arrival_between(std::int64_t since, std::int64_t until) const {
  for (const std::int64_t time : arrivals) {
    if (time >= since && time < until) until = time;
  }
  return until;
}

RankSet root_causes(PeerPointer<Post> posts, int size, const RankSet& absent) {
  RankSet causes;
  RankSet asked;
  for (RankSet reached = absent; reached != asked;) {
    for (int rank = 0; rank < size; ++rank) {
      if (!reached[rank] || asked[rank]) continue;
      const RankSet next = posts[rank]->blocked_on();
      asked[rank] = true;
      causes[rank] = next.none();
      reached |= next;
    }
  }
  return causes.any() ? causes : absent;
}

}  // namespace symmem::host
