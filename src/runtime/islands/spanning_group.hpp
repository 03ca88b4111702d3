#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <symmem/group.hpp>
#include <symmem/network.hpp>

#include "plan/island_map.hpp"
#include "runtime/group.hpp"
#include "runtime/islands/engine.hpp"
#include "runtime/islands/link.hpp"
#include "runtime/islands/relay.hpp"

namespace symmem::islands {

/// One rank's state in a group of several islands. Its buffers are its island's.
class SpanningGroup final : public runtime::Group {
 public:
  /// Collective on the island.
  SpanningGroup(const runtime::GroupConfig& config, const bootstrap::Member& member,
                std::shared_ptr<const plan::IslandMap> map, std::shared_ptr<runtime::Group> island,
                Network network);
  SpanningGroup(const SpanningGroup&) = delete;
  SpanningGroup& operator=(const SpanningGroup&) = delete;
  ~SpanningGroup() override;

  [[nodiscard]] std::vector<int> island() const override;
  [[nodiscard]] int place_of(int peer) const override { return map_->place_of_neighbour(peer); }
  [[nodiscard]] const std::string& topology_reason() const override {
    return runtime::Group::of(island_).topology_reason();
  }
  [[nodiscard]] bool has_left(int rank) const override {
    return map_->island_of(rank) == map_->home() && island_.has_left(map_->place_of(rank));
  }

  void agree(std::string_view call, const std::function<void()>& step) override;
  std::shared_ptr<runtime::Buffer> allocate(std::size_t bytes,
                                            const BufferOptions& options) override;
  std::shared_ptr<runtime::Buffer> rendezvous(void* data, std::size_t bytes,
                                              const BufferOptions& options) override;
  std::shared_ptr<runtime::Buffer> allocate_scratch(std::size_t bytes, Range transient,
                                                    bool suspendable) override;
  void suspend() override;
  void resume() override;
  std::shared_ptr<runtime::Group> split(int color, int key) override;
  std::shared_ptr<runtime::Group> shrink() override;

 private:
  /// Takes the place of a collective, so that a rank which makes one instead is a mismatch.
  void begin_set_up();

  /// Has every island `make` its buffer, so that all succeed or none does.
  template <class Make>
  std::shared_ptr<runtime::Buffer> make_buffer(const std::string& call, const Make& make);

  /// For set-up. Unlike the caller's, it has a deadline.
  void all_gather(std::span<const std::byte> mine, std::span<std::byte> all);

  std::shared_ptr<const plan::IslandMap> map_;
  symmem::Group island_;
  Relay relay_;
  Waits waits_;
  Link link_;
  Engine engine_;
  std::unique_ptr<bootstrap::Team> team_;
  std::mutex setup_mutex_;
};

}  // namespace symmem::islands
