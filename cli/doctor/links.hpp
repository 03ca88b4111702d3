// The links between ranks, each measured in a group of its own two.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/device.hpp>
#include <symmem/tuning.hpp>

#include "doctor/packets.hpp"

namespace symmem::cli {

struct LinkRequest {
  std::optional<int> ranks;  ///< One for each GPU, and at least 2, unless set.
  Timeout timeout = std::chrono::seconds(10);
  Damage damage = Damage::none;
};

/// Text that can lie in memory that processes share. It is cut short if long.
class SharedText {
 public:
  SharedText() = default;
  SharedText(std::string_view text) { text.copy(characters_.data(), characters_.size() - 1); }

  [[nodiscard]] std::string_view view() const { return characters_.data(); }

 private:
  std::array<char, 1024> characters_{};
};

/// A rank, and the ordinal of its device.
struct LinkEnd {
  int rank;
  DeviceKind kind;
  int ordinal;

  /// As `to_string(Device)`, which would load the driver.
  [[nodiscard]] std::string device() const;
};

/// One direction between two ranks. What was not reached is empty.
struct Link {
  LinkEnd from;
  LinkEnd to;
  std::optional<Topology> advertised = {};  ///< By the driver.
  std::optional<Topology> topology = {};    ///< What a group of the two uses,
  SharedText reason = {};                   ///< and why.
  PacketFormat format = PacketFormat::unknown;
  std::optional<double> latency_us = {};
  std::optional<double> rate_gb_s = {};
  std::uint64_t packets = 0;  ///< Those that arrived.
  std::uint64_t torn = 0;
  std::uint64_t lost = 0;
  std::uint64_t wrong_bytes = 0;  ///< Of the blocks that gave the rate.
  SharedText failure = {};        ///< What ended the measurement early.

  [[nodiscard]] bool is_sound() const {
    return torn + lost + wrong_bytes == 0 && failure.view().empty();
  }
};

/// Both directions, from the lower rank first.
using LinkPair = std::array<Link, 2>;

/// Those among host ranks, and then those among GPUs. Child processes measure them, so one that
/// crashes or hangs costs one pair. This process must not have loaded a GPU's driver.
std::vector<LinkPair> survey_links(const LinkRequest& request);

/// Fills in a pair whose ends are set. Each rank is a thread, so ranks on one GPU need no MPS.
void measure_pair(LinkPair& pair, const LinkRequest& request, int ranks);

std::string format_links(std::span<const LinkPair> pairs);

std::string_view to_string(PacketFormat format);

}  // namespace symmem::cli
