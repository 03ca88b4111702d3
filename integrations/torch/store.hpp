// Groups whose ranks find each other through a c10d store.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <torch/csrc/distributed/c10d/Store.hpp>

#include <symmem/group.hpp>
#include <symmem/store.hpp>

namespace symmem::pytorch {

/// `symmem::all_gather_over` for a c10d store. An unset `timeout` is the store's.
AllGather all_gather_over(c10::intrusive_ptr<c10d::Store> store, std::string prefix, int rank,
                          int size, std::optional<Timeout> timeout, HasLeft has_left = {},
                          std::vector<int> global_ranks = {});

/// Collective. Each call makes another group, of ranks that share memory.
Group group_from_store(c10::intrusive_ptr<c10d::Store> store, std::string prefix, int rank,
                       int size, Device device, const GroupOptions& options = {},
                       HasLeft has_left = {});

/// For keys that no other process or attempt has used. No seed of the program's affects it.
std::uint64_t random_number();

}  // namespace symmem::pytorch
