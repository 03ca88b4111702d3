// The calls that make communicators.
#include <algorithm>
#include <cstring>
#include <functional>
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

struct Configuration {
  GroupOptions options;
  bool blocking;
};

/// `given` may come from an older or a newer header, and be shorter or longer.
Configuration read_config(const ncclConfig_t* given, bool blocking_by_default = true) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  if (given != nullptr) {
    require(given->magic == config.magic, "the config must start as NCCL_CONFIG_INITIALIZER");
    std::memcpy(&config, given, std::min(given->size, sizeof config));
  }
  const auto is_set = [](int field) { return field != NCCL_CONFIG_UNDEF_INT; };
  require(!is_set(config.blocking) || config.blocking == 0 || config.blocking == 1,
          "config.blocking is ", config.blocking, ", but must be 0 or 1");
  require(!is_set(config.maxCTAs) || config.maxCTAs > 0, "config.maxCTAs is ", config.maxCTAs,
          ", but must be positive");

  constexpr int kMostBlocks = 64;  // Where NCCL caps it too.
  Configuration result{{.name = config.commName != nullptr ? config.commName : "nccl"},
                       is_set(config.blocking) ? config.blocking == 1 : blocking_by_default};
  if (is_set(config.maxCTAs)) result.options.max_blocks = std::min(config.maxCTAs, kMostBlocks);
  // Watchdog threads poll for errors, while another thread may be about to read the result.
  if (variable("SYMMEM_DRAIN").empty()) result.options.drain = Drain::on_abort;
  return result;
}

/// What ties the set-up of a communicator to the one that it comes from.
struct ParentLink {
  std::function<void()> check = [] {};  ///< Throws if a rank can no longer come.
  std::function<void()> undo = [] {};
};

/// Adds a rank that meets its peers. As in NCCL, it has its handle before it is ready.
void add_rank(Batch& batch, ncclComm_t& handle, const Communicator::Identity& self,
              const GroupOptions& options, const ParentLink& link = {}) {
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
  const auto make_group = [self, options, link](const std::stop_token& stop) {
    try {
      return Group::from_job(self.device, self.rank, self.size, self.id.job(), options, [&] {
        link.check();
        return stop.stop_requested();
      });
    } catch (...) {
      link.undo();
      throw;
    }
  };
  batch.on_cancel(withdraw);
  if (!self.blocking) {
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
ParentLink shrunk_from(const Shared& parent, const std::set<int>& excluded, const Id& child) {
  const auto check = [=] {
    for (int rank = 0; rank < parent->identity().size; ++rank) {
      if (excluded.contains(rank) || !parent->has_left(rank)) continue;
      throw Error(ErrorCode::peer_lost, "rank " + std::to_string(rank) +
                                            " of the parent has died or left, but is not excluded");
    }
  };
  return {check, [=] { parent->give_back(child); }};
}

ncclResult_t init_rank(const char* function, ncclComm_t* comm, int size, const ncclUniqueId* id,
                       int rank, const ncclConfig_t* config) {
  return batched(function, [&](Batch& batch) {
    out(comm, "the communicator") = nullptr;
    require(id != nullptr, "there is no id");
    const auto [options, blocking] = read_config(config);
    const Id common = Id::unpack(*id);
    const Device device = platform::device(platform::current_ordinal());
    add_rank(batch, *comm, {common, device, rank, size, blocking}, options);
  });
}

}  // namespace
}  // namespace symmem::nccl

using namespace symmem;
using namespace symmem::nccl;

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return guarded(__func__, [&] { out(id, "the id") = Id::random().pack(); });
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
      add_rank(batch, comms[rank], {id, device, rank, size, true}, read_config(nullptr).options);
    }
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child,
                           ncclConfig_t* config) {
  return batched(__func__, [&](Batch& batch) {
    const Shared parent = open_communicator(comm);
    out(child, "the new communicator") = nullptr;
    const bool blocking = read_config(config, parent->identity().blocking).blocking;
    batch.add_set_up(parent, [=] {
      const Id id = parent->claim_child_id("split").child(std::to_string(color));
      parent->set_up([&](Group& whole) {
        Group part = whole.split(color, key);
        if (color == NCCL_SPLIT_NOCOLOR) return;
        const Shared communicator = std::make_shared<Communicator>(
            Communicator::Identity{id, part.device(), part.rank(), part.size(), blocking});
        communicator->join([&](const std::stop_token&) { return part; });
        *child = communicators().add(communicator);
      });
    });
  });
}

// The parent may be healthy and the excluded ranks alive, so the rest meet afresh.
ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int excluded_count, ncclComm_t* child,
                            ncclConfig_t* config, int flags) {
  return batched(__func__, [&](Batch& batch) {
    const Shared parent = open_communicator(comm);
    const Communicator::Identity& old = parent->identity();
    out(child, "the new communicator") = nullptr;
    require(excluded != nullptr && excluded_count > 0, "no rank is excluded");
    require(flags == NCCL_SHRINK_DEFAULT || flags == NCCL_SHRINK_ABORT, "unknown flags ", flags);
    const auto [options, blocking] = read_config(config, old.blocking);

    Communicator::Identity self{{}, old.device, old.rank, old.size, blocking};
    std::string kind = "without";
    const std::set<int> absent(excluded, excluded + excluded_count);
    for (const int rank : absent) {
      require(rank >= 0 && rank < old.size, "rank ", rank, " is not one of ", old.size, " ranks");
      require(rank != old.rank, "rank ", rank, " is excluded, so it must not make this call");
      --self.size;
      if (rank < old.rank) --self.rank;
      kind += ' ' + std::to_string(rank);
    }
    if (flags == NCCL_SHRINK_ABORT || parent->has_failed()) parent->interrupt();
    self.id = parent->claim_child_id(kind);
    add_rank(batch, *child, self, options, shrunk_from(parent, absent, self.id));
  });
}

}  // extern "C"
