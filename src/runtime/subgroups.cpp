// Groups made of some of another group's ranks.
#include <algorithm>
#include <span>
#include <vector>

#include "base/fail.hpp"
#include "bootstrap/survivors.hpp"
#include "os/machine.hpp"
#include "runtime/group.hpp"

namespace symmem {
namespace runtime {
namespace {

using bootstrap::Reach;

struct SplitRequest {
  int color;
  int key;
  os::Token token;
  os::Locality locality;  // Only in a group across machines.
};

/// The ranks of `color`, in their new order.
std::vector<int> ranks_of(int color, std::span<const SplitRequest> requests) {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(requests); ++rank) {
    if (requests[rank].color == color) ranks.push_back(rank);
  }
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return requests[rank].key; });
  return ranks;
}

/// The group of `ranks`, as the one of them that was `old_rank`.
std::shared_ptr<Group> form_among(const GroupConfig& config, int old_rank,
                                  const std::vector<int>& ranks,
                                  const bootstrap::Endpoint& endpoint) {
  const auto place = std::ranges::find(ranks, old_rank) - ranks.begin();
  return Group::form(config, static_cast<int>(place), static_cast<int>(ranks.size()), endpoint);
}

/// Another rank has failed to form the new group.
struct PeerFailed {};

/// Returns null if the failure is another rank's, so that only that rank reports a cause.
std::shared_ptr<Group> form_unless_peer_failed(const GroupConfig& config, int old_rank,
                                               const std::vector<int>& ranks,
                                               const bootstrap::Endpoint& endpoint) {
  try {
    return form_among(config, old_rank, ranks, endpoint);
  } catch (const PeerFailed&) {
    return nullptr;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::aborted || error.code() == ErrorCode::peer_lost) return nullptr;
    throw;
  }
}

}  // namespace

GroupConfig Group::child_config(std::string_view suffix, std::span<const int> ranks) const {
  return {.device = &device(),
          .name = concat(name(), "/", suffix),
          .settings = settings(),
          .description = member().description,
          .names = member().names.of_subgroup(ranks)};
}

std::shared_ptr<Group> Group::split(int color, int key) {
  const SetUpCall set_up(*this);
  return split_as(color, key, [](GroupConfig& /*config*/) {});
}

std::shared_ptr<Group> Group::split_as(int color, int key, void (*adjust)(GroupConfig&)) {
  const Reach reach = parts_->connection.reach;
  const std::vector<SplitRequest> requests = team().gather_values("split", [&] {
    device().require_no_capture("split");
    return SplitRequest{color, key, os::random_token(),
                        reach == Reach::fabric ? os::Locality::here() : os::Locality()};
  });
  const std::vector<int> ranks = ranks_of(color, requests);
  const SplitRequest& first = requests[ranks.front()];

  // No rank can finish forming the new group while another still waits to join it. So a rank that
  // has posted the parent group's next round has failed.
  const auto check = [&] {
    const auto round = [&](int rank) { return health_.control().slot(rank).round.load(); };
    const auto out = [&](int other) { return round(other) > round(rank()) || health_.gone(other); };
    if (health_.failed() || std::ranges::any_of(ranks, out)) throw PeerFailed();
  };
  const bootstrap::Endpoint endpoint{std::min(reach, Reach::machine),
                                     bootstrap::address_from(first.token), check};

  // Forming the new group is a phase of the parent group, so that all colours succeed or none does.
  std::shared_ptr<Group> child;
  const std::vector<bool> formed = team().gather_values("split", [&] {
    if (std::ranges::any_of(ranks, [&](int r) { return requests[r].locality != first.locality; })) {
      fail(ErrorCode::unsupported, "split: the ranks of color ", color,
           " are on several machines; make their group with Group::from_all_gather");
    }
    GroupConfig config = child_config(concat(color), ranks);
    adjust(config);
    child = form_unless_peer_failed(config, rank(), ranks, endpoint);
    return child != nullptr;
  });
  if (std::ranges::count(formed, false) == 0) return child;
  require_healthy();
  fail(ErrorCode::peer_lost, member(), ": split: a rank was lost while its new group formed");
}

std::shared_ptr<Group> Group::shrink() {
  engine().poll();
  require(health_.failed(), member(), ": shrink: the group has not failed; abort it, or use split");
  drain();
  const std::scoped_lock lock(setup_mutex_);
  device().require_no_capture("shrink");
  const Reach reach = parts_->connection.reach;
  if (reach == Reach::fabric) {
    fail(ErrorCode::unsupported, member(), ": shrink: the group spans machines; ",
         "make the survivors' group with Group::from_all_gather");
  }

  // If a survivor dies before the new group has formed, the rest vote again.
  while (true) {
    const bootstrap::Survivors survivors = agree_on_survivors(health_);
    std::vector<int> ranks;
    for (int other = 0; other < size(); ++other) {
      if (survivors.ranks[other]) ranks.push_back(other);
    }
    const auto check = [&] {
      for (const int other : ranks) {
        if (health_.gone(other)) {
          fail(ErrorCode::peer_lost, member().names(other), " has died or left");
        }
      }
    };
    try {
      return form_among(child_config("survivors", ranks), rank(), ranks,
                        {reach, survivors.address, check});
    } catch (const Error& error) {
      if (error.code() != ErrorCode::peer_lost) throw;
    }
  }
}

}  // namespace runtime

Group Group::split(int color, int key) {
  return Group(group_->perform([&] { return group_->split(color, key); }));
}

Group Group::shrink() {
  return Group(group_->perform([&] { return group_->shrink(); }));
}

}  // namespace symmem
