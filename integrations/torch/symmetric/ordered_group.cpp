#include "symmetric/ordered_group.hpp"

#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>

#include "c10d/backend.hpp"
#include "convert.hpp"
#include "errors.hpp"
#include "store.hpp"
#include "symmetric/flags.hpp"

namespace symmem::pytorch::symmetric {
namespace {

/// Of PyTorch's back ends, only symmem's can tell that a rank has died.
HasLeft departures_from(c10d::ProcessGroup& parent) {
  for (const c10::Device device : parent.getDeviceTypes()) {
    const auto backend = parent.getBackend(device.type());
    if (const auto* ours = dynamic_cast<distributed::Backend*>(backend.get())) {
      return ours->departures();
    }
  }
  return {};
}

/// Empty for the world, and where the back end does not say.
std::vector<int> global_ranks_of(c10d::ProcessGroup& parent) {
  std::vector<std::uint64_t> ranks;
  distributed::outcome_of([&] {
    const auto options = parent.getDefaultBackend()->getBackendOptions();
    if (options) ranks = options->global_ranks_in_group;
  });
  if (std::ssize(ranks) != parent.getSize()) return {};
  return {ranks.begin(), ranks.end()};
}

Group join_ranks_of(c10d::ProcessGroup& parent, c10::Device device, GroupOptions options) {
  if (parent.getGroupDesc() != "undefined") options.description = parent.getGroupDesc();
  options.global_ranks = global_ranks_of(parent);
  const auto store = parent.getStore();
  require(store.defined(), "this process group has no store, through which its ranks could meet");
  return group_from_store(store, options.name, parent.getRank(), parent.getSize(),
                          to_device(device), options, departures_from(parent));
}

bool is_fault(const std::exception& cause) {
  const auto* error = dynamic_cast<const Error*>(&cause);
  if (error == nullptr) return false;
  const ErrorCode code = error->code();
  return code == ErrorCode::mismatch || code == ErrorCode::timeout ||
         code == ErrorCode::peer_lost || code == ErrorCode::aborted;
}

/// Names are used again after `destroy_process_group`, so a process group is known by its address.
class GroupCache {
 public:
  using Parent = c10::intrusive_ptr<c10d::ProcessGroup>;

  std::shared_ptr<OrderedGroup> find(const Parent& parent, c10::Device device) {
    const std::scoped_lock lock(mutex_);
    for (const Entry& entry : entries_) {
      if (entry.parent._unsafe_get_target() == parent.get() && entry.ordered->device() == device) {
        return entry.ordered;
      }
    }
    return nullptr;
  }

  void add(const Parent& parent, std::shared_ptr<OrderedGroup> ordered) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [](const Entry& entry) { return entry.parent.expired(); });
    entries_.push_back({c10::weak_intrusive_ptr(parent), std::move(ordered)});
  }

 private:
  struct Entry {
    c10::weak_intrusive_ptr<c10d::ProcessGroup> parent;  // Keeps the address from being reused.
    std::shared_ptr<OrderedGroup> ordered;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace

OrderedGroup::OrderedGroup(c10d::ProcessGroup& parent, c10::Device device,
                           const GroupOptions& options)
    : OrderedGroup(join_ranks_of(parent, device, options)) {}

OrderedGroup::OrderedGroup(Group group)
    : group_(std::move(group)), device_(to_string(group_.device())) {}

std::shared_ptr<OrderedGroup> OrderedGroup::of(const std::string& group_name, c10::Device device) {
  static auto& cache = *new GroupCache;  // Tensors may outlive static destructors.
  const auto parent = c10d::resolve_process_group(group_name);
  auto ordered = cache.find(parent, device);
  if (!ordered) {
    const GroupOptions options{.name = "symm_mem:" + group_name, .calls = Calls::collectives};
    ordered = std::make_shared<OrderedGroup>(*parent, device, options);
    prepare_flags(*ordered);
    cache.add(parent, ordered);
  }
  return ordered;
}

void OrderedGroup::require_healthy() const {
  fork_guard_.require_here();
  sequencer_.require_healthy();
}

void OrderedGroup::note_launch() {
  fork_guard_.require_here();
  sequencer_.note_launch(current_stream(device_));
}

void OrderedGroup::reject(const std::exception& cause) {
  if (is_fault(cause)) return;
  const auto* pytorchs = dynamic_cast<const c10::Error*>(&cause);
  group_.abort(pytorchs != nullptr ? pytorchs->what_without_backtrace() : cause.what());
  // Aborting has let the work behind a failed GPU call run, so the program must hear of that call.
  const std::optional<Error> first = group_.status();
  if (first && is_fault(*first) && first->code() != ErrorCode::aborted) throw Error(*first);
}

}  // namespace symmem::pytorch::symmetric
