#include "runtime/islands/spanning_group.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "bootstrap/gather_team.hpp"
#include "runtime/islands/agreement.hpp"
#include "runtime/islands/discovery.hpp"

namespace symmem::islands {

SpanningGroup::SpanningGroup(const runtime::GroupConfig& config, const bootstrap::Member& member,
                             std::shared_ptr<const plan::IslandMap> map,
                             std::shared_ptr<runtime::Group> island, Network network)
    : Group(config, member, *island),
      map_(std::move(map)),
      island_(publish(std::move(island))),
      relay_(*map_, health(), of(island_)),
      waits_(*map_, recorder(), of(island_)),
      link_(std::move(network), island_, Scratch::bytes(*map_), relay_, waits_),
      engine_(*map_, island_, link_, relay_, settings().calls),
      team_(make_gather_team(member, std::bind_front(&SpanningGroup::all_gather, this))) {
  use(engine_);
  start();
  log(settings(), LogLevel::setup, member, ": on island ", map_->home(), " of ", map_->islands(),
      ", which has ", island_.size(), " ranks");
}

SpanningGroup::~SpanningGroup() { stop(); }

std::vector<int> SpanningGroup::island() const {
  const std::span members = map_->members(map_->home());
  return {members.begin(), members.end()};
}

void SpanningGroup::all_gather(std::span<const std::byte> mine, std::span<std::byte> all) {
  std::vector<int> ranks(size());
  std::iota(ranks.begin(), ranks.end(), 0);
  const Batch batch = Batch::all_gather(rank(), ranks, mine, all);
  relay_.guard([] { return "set-up"; },
               [&] { link_.exchange_on_host(Tag::setup, timeout(), batch); });
}

// The caller's streams may be capturing or busy, so this takes one of its own.
void SpanningGroup::begin_set_up() {
  relay_.check();
  require_active();
  engine_.run_collective({plan::kSetUp, device().create_stream()->view(), timeout()}, [] {});
}

void SpanningGroup::agree(std::string_view call, const std::function<void()>& step) {
  const std::scoped_lock lock(setup_mutex_);
  begin_set_up();
  team_->agree(call, step);
}

template <class Make>
std::shared_ptr<runtime::Buffer> SpanningGroup::make_buffer(const std::string& call,
                                                            const Make& make) {
  const std::scoped_lock lock(setup_mutex_);
  begin_set_up();
  std::shared_ptr<runtime::Buffer> buffer;
  team_->agree(call, [] {});
  team_->agree(call, [&] { buffer = make(of(island_)); });
  buffer->number_ranks_by(map_);
  return buffer;
}

std::shared_ptr<runtime::Buffer> SpanningGroup::allocate(std::size_t bytes,
                                                         const BufferOptions& options) {
  return make_buffer(runtime::describe("allocate", bytes, options),
                     [&](Group& island) { return island.allocate(bytes, options); });
}

std::shared_ptr<runtime::Buffer> SpanningGroup::rendezvous(void* data, std::size_t bytes,
                                                           const BufferOptions& options) {
  return make_buffer(runtime::describe("rendezvous", bytes, options),
                     [&](Group& island) { return island.rendezvous(data, bytes, options); });
}

std::shared_ptr<runtime::Buffer> SpanningGroup::allocate_scratch(std::size_t bytes, Range transient,
                                                                 bool suspendable) {
  return make_buffer(concat("allocate(", bytes, " bytes of scratch)"), [&](Group& island) {
    return island.allocate_scratch(bytes, transient, suspendable);
  });
}

void SpanningGroup::suspend() {
  const std::scoped_lock lock(setup_mutex_);
  begin_set_up();
  team_->agree("suspend", [] {});
  of(island_).suspend_with([&](const auto& step) { team_->agree("suspend", step); });
}

// `begin_set_up` needs the scratch, and no rank of a suspended group can be in a collective.
void SpanningGroup::resume() {
  const std::scoped_lock lock(setup_mutex_);
  relay_.check();
  of(island_).resume_with([&](const auto& step) {
    team_->agree("resume", [] {});
    team_->agree("resume", step);
  });
}

std::shared_ptr<runtime::Group> SpanningGroup::split(int color, int key) {
  struct Request {
    int color;
    int key;
  };
  const std::scoped_lock lock(setup_mutex_);
  begin_set_up();
  const std::vector<Request> requests = team_->gather_values("split", [&] {
    device().require_no_capture("split");
    if (!link_.network().split) fail(ErrorCode::unsupported, "split: this network cannot be split");
    return Request{color, key};
  });
  std::vector<int> ranks;
  for (int rank = 0; rank < size(); ++rank) {
    if (requests[rank].color == color) ranks.push_back(rank);
  }
  const int first = ranks.front();
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return requests[rank].key; });
  std::shared_ptr<Group> child;
  team_->agree("split", [&] {
    child = connect(child_config(concat(color), ranks), link_.network().split(first, key));
  });
  return child;
}

std::shared_ptr<runtime::Group> SpanningGroup::shrink() {
  if (relay_.fault()) drain();
  fail(ErrorCode::unsupported, member(), ": shrink: the group has several islands; ",
       "give the survivors a new network, and make their group of that");
}

}  // namespace symmem::islands
