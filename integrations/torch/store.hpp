// Groups whose ranks find each other through a c10d store.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <torch/csrc/distributed/c10d/Store.hpp>

#include <symmem/group.hpp>

namespace symmem::pytorch {

/// Whether a rank is known to have died or left, so that set-up need not wait for it.
using HasLeft = std::function<bool(int rank)>;

/// An all-gather through keys that start with `prefix`. Ranks must use their all-gathers for one
/// prefix one after another, in the same order. What an earlier one has left in the store does no
/// harm, however it ended. An unset `timeout` is the store's.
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
