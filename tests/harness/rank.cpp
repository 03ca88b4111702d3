#include "harness/rank.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

#include "harness/worker.hpp"

namespace symmem::test {
namespace {

Device device_of(const Layout& layout, int rank) {
  if (layout.device == DeviceKind::cpu) return Device::cpu();
  const int count = Device::count(DeviceKind::cuda);
  return Device::cuda(count == 0 ? 0 : rank % count);
}

// NOLINTBEGIN(concurrency-mt-unsafe): the other ranks of the process are waiting at a meeting.
class ScopedVariables {
 public:
  explicit ScopedVariables(const Variables& variables) {
    for (const auto& [name, value] : variables) {
      const char* before = std::getenv(name.c_str());
      saved_.emplace_back(name, before != nullptr ? before : "");  // Empty counts as unset.
      ::setenv(name.c_str(), value.c_str(), 1);
    }
  }
  ScopedVariables(const ScopedVariables&) = delete;
  ScopedVariables& operator=(const ScopedVariables&) = delete;
  ~ScopedVariables() {
    for (const auto& [name, value] : saved_) ::setenv(name.c_str(), value.c_str(), 1);
  }

 private:
  Variables saved_;
};
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

Rank::Rank(const Layout& layout, int index, SideChannel& channel)
    : layout_(layout),
      index_(index),
      channel_(&channel),
      device_(device_of(layout, index)),
      stream_(create_stream()) {
  device_.select();
}

Rank::~Rank() { drop_state(); }

Group& Rank::group() {
  if (!group_) group_ = make_group();
  return *group_;
}

AllGather Rank::all_gather() const {
  return [channel = channel_, rank = index_](auto mine, auto all) {
    channel->all_gather(rank, mine, all);
  };
}

Group Rank::make_group(GroupOptions options, const Variables& variables) {
  if (!options.timeout) options.timeout = layout_.timeout;
  meet();
  if (layout_.as == As::processes) {
    const ScopedVariables scoped(variables);
    return Group::from_all_gather(device_, index_, size(), all_gather(), options);
  }

  // Rank 0 makes them all. They outlive it here, should it leave early.
  static std::vector<Group> groups;
  if (index_ == 0) {
    const ScopedVariables scoped(variables);
    std::vector<Device> devices;
    devices.reserve(static_cast<std::size_t>(size()));
    for (int rank = 0; rank < size(); ++rank) devices.push_back(device_of(layout_, rank));
    groups = Group::for_threads(devices, options);
  }
  meet();
  return std::move(groups[index_]);
}

void Rank::expect_death() {
  channel_->excuse(index_);
  announce_death();
}

void Rank::run(const Body& body, int round, bool fresh) {
  if (fresh) drop_state();
  round_ = round;
  try {
    body(*this);
    return;
  } catch (const Abandoned&) {  // NOLINT(bugprone-empty-catch): the cause has been reported.
  } catch (const Error& error) {
    ADD_FAILURE() << "rank " << index_ << " threw " << to_string(error.code()) << ": "
                  << error.what();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "rank " << index_ << " threw: " << error.what();
  }
  channel_->abandon();
  drop_state();
}

void Rank::drop_state() {
  while (!fixtures_.empty()) fixtures_.pop_back();
  group_.reset();
}

}  // namespace symmem::test
