// Creates and destroys a process group, and routes each collective to its device's communicator.
#include "c10d/backend.hpp"

#include <algorithm>
#include <exception>
#include <new>
#include <utility>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "c10d/gpu_results.hpp"
#include "c10d/profiler.hpp"
#include "c10d/registry.hpp"
#include "errors.hpp"

namespace symmem::pytorch::distributed {

Backend::Backend(Membership membership, std::chrono::milliseconds timeout)
    : c10d::Backend(membership.rank, membership.size),
      membership_(std::move(membership)),
      timeout_(timeout) {
  communicators_[kHost] =
      translate_for_the_program([&] { return connect(membership_, at::kCPU, timeout); });
  add_to_registry(communicators_[kHost]);
  add_to_registry(abort_hooks_);
  abort_hooks_->watch(communicators_[kHost]);
  init();
}

Backend::~Backend() {
  // A forked child leaks these. Their destructors would join threads that it lacks, wait for the
  // GPU, and close its parent's connections.
  if (fork_guard_.is_here()) return;
  new (std::nothrow) auto(std::pair(std::move(communicators_), std::move(pool_)));
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)

HasLeft Backend::departures() const {
  if (!fork_guard_.is_here()) return {};
  const std::scoped_lock lock(mutex_);
  const auto host = communicators_.find(kHost);
  if (host == communicators_.end()) return {};
  return [weak = std::weak_ptr(host->second)](int rank) {
    const Shared alive = weak.lock();
    return alive && alive->has_left(rank);
  };
}

c10::intrusive_ptr<c10d::Backend> Backend::split(const c10::intrusive_ptr<c10d::Store>& store,
                                                 const std::vector<int>& ranks,
                                                 const c10::intrusive_ptr<Options>& options) {
  return subgroup(store, ranks, options->group_name, options->group_desc, options->timeout);
}

c10::intrusive_ptr<c10d::Backend> Backend::shrink(const std::vector<std::int64_t>& excluded,
                                                  int flags,
                                                  const c10::intrusive_ptr<Options>& options) {
  constexpr int kShrinkAbort = 1;
  for (const std::int64_t rank : excluded) {
    TORCH_CHECK_VALUE(rank >= 0 && rank < size_ && rank != rank_, "symmem: rank ", rank_,
                      " cannot exclude rank ", rank, " from a group of ", size_);
  }
  std::vector<int> staying;
  for (int rank = 0; rank < size_; ++rank) {
    if (std::ranges::find(excluded, rank) == excluded.end()) staying.push_back(rank);
  }
  if ((flags & kShrinkAbort) != 0) abort();
  const std::string prefix = "shrunk/" + c10::Join(",", staying);
  return subgroup(c10::make_intrusive<c10d::PrefixStore>(prefix, membership_.store), staying,
                  membership_.name + " (shrunk)", membership_.description,
                  options ? options->timeout : timeout_.load());
}

c10::intrusive_ptr<c10d::Backend> Backend::subgroup(c10::intrusive_ptr<c10d::Store> store,
                                                    const std::vector<int>& ranks, std::string name,
                                                    std::string description,
                                                    std::chrono::milliseconds timeout) const {
  fork_guard_.require_here();
  const auto place = std::ranges::find(ranks, rank_);
  if (place == ranks.end()) return nullptr;
  Membership part = membership_;
  part.store = std::move(store);
  part.rank = static_cast<int>(place - ranks.begin());
  part.size = static_cast<int>(ranks.size());
  part.name = std::move(name);
  part.description = std::move(description);
  part.global_ranks.clear();
  for (const int rank : ranks) part.global_ranks.push_back(membership_.global_ranks.at(rank));
  part.has_left = among(ranks, departures());
  return c10::make_intrusive<Backend>(std::move(part), timeout);
}

c10::intrusive_ptr<Backend::Options> Backend::getBackendOptions() {
  auto options = c10::make_intrusive<BackendOptions>(timeout_.load());
  options->group_name = membership_.name;
  options->global_ranks_in_group.assign(membership_.global_ranks.begin(),
                                        membership_.global_ranks.end());
  return options;
}

// A collective's deadline starts when the one before it has ended, so only the first needs more.
void Backend::addEphemeralTimeout(const std::chrono::milliseconds& extra) {
  TORCH_CHECK_VALUE(extra.count() >= 0, "symmem: a timeout cannot grow by ", extra.count(), " ms");
  extra_ms_ += extra.count();
}

void Backend::registerAbortHook(std::int64_t id, AbortHooks::Hook hook) {
  fork_guard_.require_here();
  abort_hooks_->add(id, std::move(hook));
}

void Backend::unregisterAbortHook(std::int64_t id) {
  if (fork_guard_.is_here()) abort_hooks_->remove(id);
}

std::vector<Backend::Shared> Backend::communicators() const {
  fork_guard_.require_here();
  const std::scoped_lock lock(mutex_);
  std::vector<Shared> all;
  all.reserve(communicators_.size());
  for (const auto& [key, communicator] : communicators_) all.push_back(communicator);
  return all;
}

std::vector<Group> Backend::groups() const {
  (void)find(kHost);  // Throws once the process group has been destroyed.
  std::vector<Group> all;
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, communicator] : communicators_) {
    const bool is_pair = key >= 0;  // Its one group stands in for both.
    if (!is_pair) all.push_back(communicator->groups().collectives);
    all.push_back(communicator->groups().messages);
  }
  return all;
}

Backend::Shared Backend::find(int key) const {
  fork_guard_.require_here();
  const std::scoped_lock lock(mutex_);
  TORCH_CHECK_WITH(DistBackendError, !communicators_.empty(),
                   "symmem: the process group has been destroyed");
  const auto found = communicators_.find(key);
  return found == communicators_.end() ? nullptr : found->second;
}

Backend::Shared Backend::communicator(c10::Device device) {
  return device.is_cuda() ? gpu_communicator(kGpu, device) : find(kHost);
}

Backend::Shared Backend::gpu_communicator(int key, c10::Device device) {
  TORCH_CHECK(!suspended_, "symmem: the process group is suspended; call resume first");
  if (Shared known = find(key)) return known;
  const std::scoped_lock one_at_a_time(connecting_);
  if (Shared known = find(key)) return known;

  // The host group watches over the set-up: its faults and its ranks' deaths end the wait.
  Membership membership = membership_;
  membership.has_left = [weak = std::weak_ptr(find(kHost))](int rank) {
    const Shared host = weak.lock();
    if (const auto fault = host ? host->status() : std::nullopt) throw Error(*fault);
    return host && host->has_left(rank);
  };
  const Shared made = translate_errors([&] {
    try {
      return key == kGpu ? connect(membership, device, patience())
                         : connect_pair(membership, key, device, patience());
    } catch (const Error& error) {
      throw find(kHost)->groups().report(
          {error.code(), error.what(), key == kGpu ? error.peer() : key});
    }
  });
  add_to_registry(made);
  abort_hooks_->watch(made);
  const std::scoped_lock lock(mutex_);
  return communicators_[key] = made;
}

Label Backend::label_of(c10d::OpType type, std::uint64_t number) const {
  return {title_of(type), number, timed_, membership_.recorded};
}

WorkHandle Backend::submit(Collective collective, bool asynchronous,
                           std::chrono::milliseconds timeout) {
  const Tensors& tensors = collective.operands();
  const c10::Device device = tensors.empty() ? at::kCPU : tensors.front().device();
  if (timeout.count() <= 0) timeout = timeout_;
  collective.label = label_of(collective.type, ++collectives_);
  return for_the_program([&]() -> WorkHandle {
    const Shared chosen = communicator(device);
    timeout += std::chrono::milliseconds(extra_ms_.exchange(0));
    if (!asynchronous) return chosen->run(collective, timeout);
    WorkHandle work = chosen->start(std::move(collective), timeout);
    if (Batch* batch = batches_.find()) batch->last_collective[device.is_cuda() ? 1 : 0] = work;
    return work;
  });
}

c10d::ErrorType Backend::getError() {
  for (const auto& communicator : communicators()) {
    if (const auto fault = communicator->status()) {
      return fault->code() == ErrorCode::timeout ? c10d::ErrorType::TIMEOUT
                                                 : c10d::ErrorType::COMM_ERROR;
    }
  }
  return c10d::ErrorType::SUCCESS;
}

// Exit hooks that abort or destroy the process group also run in a forked child.

void Backend::abort() {
  if (!fork_guard_.is_here()) return;
  abort_hooks_->run_if_failed();
  for (const Shared& communicator : communicators()) {
    communicator->abort(c10::str(membership_.name_of(rank_), " aborted the process group"));
  }
}

void Backend::shutdown() {
  if (!fork_guard_.is_here()) return;
  const std::vector<Shared> all = communicators();
  std::exception_ptr first_fault;
  for (const Shared& communicator : all) {
    const std::exception_ptr fault =
        outcome_of([&] { for_the_program([&] { communicator->flush(timeout_.load()); }); });
    if (!first_fault) first_fault = fault;
  }
  for (const Shared& communicator : all) communicator->settle();
  publish_gpu_results();
  pool_->clear();
  const std::scoped_lock lock(mutex_);
  communicators_.clear();
  if (first_fault) std::rethrow_exception(first_fault);
}

}  // namespace symmem::pytorch::distributed
