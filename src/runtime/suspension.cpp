// Giving a group's scratch back, and taking it again. backend/scratch.hpp has the steps.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "bootstrap/gather_lists.hpp"
#include "runtime/group.hpp"
#include "runtime/scratch_set.hpp"

namespace symmem {
namespace runtime {
namespace {

using backend::Scratch;

void for_each_scratch(const ScratchSet::Living& living, void (Scratch::*step)()) {
  for (const auto& [number, scratch] : living) std::invoke(step, *scratch);
}

/// Collective. The part of `mine` that every rank still has.
ScratchSet::Living held_by_all(bootstrap::Team& team, ScratchSet::Living mine) {
  std::vector<std::uint64_t> numbers;
  for (const auto& [number, scratch] : mine) numbers.push_back(number);
  for (const auto& theirs : bootstrap::gather_lists<std::uint64_t>(team, "resume", numbers)) {
    std::erase_if(
        mine, [&](const auto& entry) { return !std::ranges::binary_search(theirs, entry.first); });
  }
  return mine;
}

void on_this_island_alone(const std::function<void()>& step) { step(); }

}  // namespace

// A peer's kernels write to this rank's scratch, so every rank waits before any goes on.
void Group::quiesce(std::string_view call) {
  team().agree(call, [&] {
    engine().quiesce(timeout());
    engine().poll();
    require_healthy();
  });
}

void Group::suspend() { suspend_with(on_this_island_alone); }
void Group::resume() { resume_with(on_this_island_alone); }

void Group::suspend_with(const Everywhere& everywhere) {
  const SetUpCall set_up(*this);
  const ScratchSet::Living living = scratch_->living();
  try {
    everywhere([&] {
      team().agree("suspend", [&] { device().require_no_capture("suspend"); });
      scratch_->set_suspended(true);
      quiesce("suspend");
      team().agree("suspend", [&] { for_each_scratch(living, &Scratch::save); });
    });
  } catch (...) {
    for_each_scratch(living, &Scratch::forget);
    scratch_->set_suspended(false);
    throw;
  }

  engine().set_suspended(true);
  for_each_scratch(living, &Scratch::release);
  team().agree("suspend", [] {});  // Memory is free once every rank has unmapped it.
  log(settings(), LogLevel::setup, member(), ": suspended, giving back ",
      scratch_->usage().suspendable, " bytes");
}

void Group::resume_with(const Everywhere& everywhere) {
  const SetUpCall set_up(*this, /*resumes=*/true);
  require(is_suspended(), "resume: the group is not suspended");
  const ScratchSet::Living living = scratch_->living();
  ScratchSet::Living restored;
  try {
    everywhere([&] {
      team().agree("resume", [&] { device().require_no_capture("resume"); });
      quiesce("resume");  // A graph that was replayed by mistake may still be running.
      restored = held_by_all(team(), living);
      for (const auto& [number, scratch] : restored) scratch->restore(team());
    });
  } catch (...) {
    for_each_scratch(restored, &Scratch::release);
    throw;
  }

  for (const auto& [number, scratch] : living) {
    if (!restored.contains(number)) scratch->lose();
    scratch->forget();
  }
  engine().set_suspended(false);
  scratch_->set_suspended(false);
  team().agree("resume", [] {});  // Until here a rank might still clear a peer's notice of a fault.
  log(settings(), LogLevel::setup, member(), ": resumed");
}

MemoryUsage Group::memory_usage() const {
  MemoryUsage usage = scratch_->usage();
  usage.buffers = buffers_->allocated_bytes();
  return usage;
}

}  // namespace runtime

void Group::suspend() {
  group_->perform([&] { group_->suspend(); });
}

void Group::resume() {
  group_->perform([&] { group_->resume(); });
}

MemoryUsage Group::memory_usage() const { return runtime::Group::of(*this).memory_usage(); }

}  // namespace symmem
