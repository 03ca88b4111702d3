#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <symmem/symmem.hpp>

#include "harness/layout.hpp"
#include "harness/side_channel.hpp"

namespace symmem::test {

/// Environment variables, as names and values.
using Variables = std::vector<std::pair<std::string, std::string>>;

/// One rank of a test. GoogleTest's assertions work in it, and in the threads that it starts.
class Rank {
 public:
  Rank(const Layout& layout, int index, SideChannel& channel);
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;
  ~Rank();

  [[nodiscard]] int index() const noexcept { return index_; }
  [[nodiscard]] int size() const noexcept { return layout_.ranks; }
  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  [[nodiscard]] Device device() const noexcept { return device_; }
  [[nodiscard]] bool on_gpu() const noexcept { return layout_.device == DeviceKind::cuda; }

  /// This rank's own stream. Thread ranks that shared a stream would wait for each other for ever.
  [[nodiscard]] Stream& stream() noexcept { return stream_; }

  /// Another stream, made in the same way.
  [[nodiscard]] Stream create_stream() const { return stream_maker(device_); }

  /// A suite may replace it before its ranks start.
  using StreamMaker = Stream (*)(Device);
  static constinit inline StreamMaker stream_maker = [](Device device) {
    return device.create_stream();
  };

  /// Which repetition of the body this is, from 0.
  [[nodiscard]] int round() const noexcept { return round_; }

  /// A group of all ranks that lasts from test to test, so a test that passes leaves it healthy.
  /// The first call is collective.
  Group& group();

  /// Collective. A new group of all ranks, set up with `variables` in the environment.
  Group make_group(GroupOptions options = {}, const Variables& variables = {});

  /// A `T(rank)` that lasts from test to test.
  template <class T>
  T& fixture() {
    static const char key = 0;
    for (const auto& [type, value] : fixtures_) {
      if (type == &key) return *static_cast<T*>(value.get());
    }
    const auto value = std::make_shared<T>(*this);
    fixtures_.emplace_back(&key, value);
    return *value;
  }

  /// A barrier that does not use the library. Thread ranks on one GPU need one, with idle streams,
  /// around whatever synchronises the device: it would wait for a peer's spinning kernel.
  void meet() { channel_->meet(index_); }

  /// All-gathers that do not use the library.
  [[nodiscard]] AllGather all_gather() const;

  template <class T>
    requires std::is_trivially_copyable_v<T>
  std::vector<T> gather(const T& value) {
    std::vector<T> values(static_cast<std::size_t>(size()));
    channel_->all_gather(index_, std::as_bytes(std::span(&value, 1)),
                         std::as_writable_bytes(std::span(values)));
    return values;
  }

  /// Says that this rank's process is about to end on purpose. Meetings go on without it, and the
  /// next test gets a new process in its place.
  void expect_death();

  /// For the harness: drops what the last test left if `fresh`, then runs `body` and turns
  /// exceptions into failures.
  void run(const std::function<void(Rank&)>& body, int round, bool fresh);

 private:
  void drop_state();

  Layout layout_;
  int index_;
  SideChannel* channel_;
  Device device_;
  Stream stream_;
  int round_ = 0;
  std::optional<Group> group_;
  std::vector<std::pair<const void*, std::shared_ptr<void>>> fixtures_;
};

using Body = std::function<void(Rank&)>;

}  // namespace symmem::test
