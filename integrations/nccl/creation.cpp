// The calls that make communicators.
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <symmem/limits.hpp>

#include "batch.hpp"
#include "environment.hpp"
#include "result.hpp"

namespace symmem::nccl {
namespace {

/// What ties the set-up of a communicator to the one that it comes from.
struct ParentLink {
  std::function<void()> check = [] {};  ///< Throws if a rank can no longer come.
  std::function<void()> undo = [] {};
};

/// Adds a rank that meets its peers. As in NCCL, it has its handle before it is ready.
void add_rank(Batch& batch, ncclComm_t& handle, const Communicator::Identity& self,
              const ParentLink& link = {}) {
  batch.on_cancel(link.undo);
  require(self.size >= 1 && self.size <= kMaxGpuRanks, "a communicator has from 1 to ",
          kMaxGpuRanks, " ranks, not ", self.size);
  require(self.rank >= 0 && self.rank < self.size, "rank ", self.rank, " is not one of ", self.size,
          " ranks");
  release_unused();
  const Shared communicator = std::make_shared<Communicator>(self);
  handle = communicators().add(communicator);

  const auto withdraw = [&handle, issued = handle] {
    handle = nullptr;
    communicators().take(issued);
  };
  const auto make_group = [self, link](const std::stop_token& stop) {
    try {
      return Group::from_job(self.device, self.rank, self.size, self.id.job(), self.config.options,
                             [&] {
                               link.check();
                               return stop.stop_requested();
                             });
    } catch (...) {
      link.undo();
      throw;
    }
  };
  batch.on_cancel(withdraw);
  if (!self.config.blocking) {
    batch.note_in_progress();
    batch.add_set_up(communicator, [=] { communicator->join_in_background(make_group); });
    return;
  }
  batch.add_set_up(communicator, [=] {
    try {
      communicator->join(make_group);
    } catch (...) {
      withdraw();
      throw;
    }
  });
}

/// The link keeps the parent alive, so peers do not see a rank leave it while that joins the child.
ParentLink link_to(const Shared& parent, const Id& child, const std::set<int>& excluded = {}) {
  return {[=] { parent->require_present(excluded); }, [=] { parent->give_back(child); }};
}

/// Collective. Splits the parent's group or, since revoking may have failed that, a new one.
Group split(Communicator& parent, int color, int key) {
  if (parent.is_revoked()) return parent.regroup(parent.identity().device).split(color, key);
  std::optional<Group> part;
  parent.set_up([&](Group& whole) { part = whole.split(color, key); });
  return *part;
}

std::vector<int> global_ranks_without(const Communicator::Identity& parent,
                                      const std::set<int>& excluded) {
  const std::vector<int>& given = parent.config.options.global_ranks;
  std::vector<int> ranks;
  for (int rank = 0; rank < parent.size; ++rank) {
    if (!excluded.contains(rank)) ranks.push_back(given.empty() ? rank : given[rank]);
  }
  return ranks;
}

ncclResult_t init_rank(const char* function, ncclComm_t* comm, int size, const ncclUniqueId* id,
                       int rank, const ncclConfig_t* config) {
  return batched(function, [&](Batch& batch) {
    out(comm, "the communicator") = nullptr;
    require(id != nullptr, "there is no id");
    const Configuration own = Configuration::read(config);
    const Id common = Id::unpack(*id);
    const Device device = platform::device(platform::current_ordinal());
    add_rank(batch, *comm, {common, device, rank, size, own});
  });
}

}  // namespace
}  // namespace symmem::nccl

using namespace symmem;
using namespace symmem::nccl;

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return guarded(__func__, [&] {
    const std::string_view address = variable("NCCL_COMM_ID");
    out(id, "the id") = (address.empty() ? Id::random() : Id::from_address(address)).pack();
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  return init_rank(__func__, comm, size, &id, rank, nullptr);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return init_rank(__func__, comm, size, &id, rank, config);
}

// All ranks have the same ids, and on one machine the first is enough.
ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int size, int rank, int id_count,
                                      ncclUniqueId* ids, ncclConfig_t* config) {
  return init_rank(__func__, comm, size, id_count > 0 ? ids : nullptr, rank, config);
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int size, const int* devices) {
  return batched(__func__, [&](Batch& batch) {
    require(comms != nullptr, "the array for the communicators is null");
    require(size >= 1, "there must be a rank, not ", size);
    const Id id = Id::random();
    for (int rank = 0; rank < size; ++rank) {
      const Device device = platform::device(devices != nullptr ? devices[rank] : rank);
      add_rank(batch, comms[rank], {id, device, rank, size, Configuration::read(nullptr)});
    }
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child,
                           ncclConfig_t* config) {
  return batched(__func__, [&](Batch& batch) {
    const Shared parent = parent_communicator(comm);
    out(child, "the new communicator") = nullptr;
    Configuration own = Configuration::read(config, &parent->identity().config);
    own.options = parent->identity().config.options;  // The group inherits them.
    batch.add_set_up(parent, [=] {
      const Id id = parent->claim_child_id("split").child(std::to_string(color));
      Group part = split(*parent, color, key);
      if (color == NCCL_SPLIT_NOCOLOR) return;
      Communicator::Identity self{id, part.device(), part.rank(), part.size(), own};
      self.config.options.global_ranks = part.global_ranks();
      const Shared communicator = std::make_shared<Communicator>(self);
      communicator->join([&](const std::stop_token&) { return part; });
      *child = communicators().add(communicator);
    });
  });
}

// The parent may be healthy and the excluded ranks alive, so the rest meet afresh.
ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int excluded_count, ncclComm_t* child,
                            ncclConfig_t* config, int flags) {
  return batched(__func__, [&](Batch& batch) {
    const Shared parent = parent_communicator(comm);
    const Communicator::Identity& old = parent->identity();
    out(child, "the new communicator") = nullptr;
    require(excluded != nullptr && excluded_count > 0, "no rank is excluded");
    require(flags == NCCL_SHRINK_DEFAULT || flags == NCCL_SHRINK_ABORT, "unknown flags ", flags);

    Communicator::Identity self = old;
    self.config = Configuration::read(config, &old.config);
    std::string kind = "without";
    const std::set<int> absent(excluded, excluded + excluded_count);
    for (const int rank : absent) {
      require(rank >= 0 && rank < old.size, "rank ", rank, " is not one of ", old.size, " ranks");
      require(rank != old.rank, "rank ", rank, " is excluded, so it must not make this call");
      --self.size;
      if (rank < old.rank) --self.rank;
      kind += ' ' + std::to_string(rank);
    }
    self.config.options.global_ranks = global_ranks_without(old, absent);
    if (flags == NCCL_SHRINK_ABORT || parent->has_failed()) parent->interrupt();
    self.id = parent->claim_child_id(kind);
    add_rank(batch, *child, self, link_to(parent, self.id, absent));
  });
}

// The parent's ranks can each derive this id, so only the new ranks need to be given it.
ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* id) {
  return guarded(__func__, [&] {
    out(id, "the id") = parent_communicator(comm)->next_child_id("grow").pack();
  });
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int size, const ncclUniqueId* id, int rank,
                          ncclComm_t* child, ncclConfig_t* config) {
  if (comm == nullptr) return init_rank(__func__, child, size, id, rank, config);
  return batched(__func__, [&](Batch& batch) {
    const Shared parent = parent_communicator(comm);
    const Communicator::Identity& old = parent->identity();
    out(child, "the new communicator") = nullptr;
    require(rank == -1, "a rank of the parent keeps its number, so it must pass -1, not ", rank);
    require(size > old.size, "a communicator of ", old.size, " ranks cannot grow to ", size);
    require(id == nullptr || Id::unpack(*id) == parent->next_child_id("grow"),
            "the id is not from this communicator's ncclCommGetUniqueId, or has been used");

    Communicator::Identity self = old;
    self.size = size;
    self.config = Configuration::read(config, &old.config);
    self.config.options.global_ranks.clear();  // The new ranks have none.
    self.id = parent->claim_child_id("grow");
    add_rank(batch, *child, self, link_to(parent, self.id));
  });
}

}  // extern "C"
