#include "configuration.hpp"

#include "environment.hpp"

namespace symmem::nccl {

Configuration Configuration::read(const ncclConfig_t* given, const Configuration* parent) {
  if (given == nullptr && parent != nullptr) return *parent;
  const auto config =
      read_versioned<ncclConfig_t>(given, NCCL_CONFIG_INITIALIZER, "NCCL_CONFIG_INITIALIZER");
  const auto is_set = [](int field) { return field != NCCL_CONFIG_UNDEF_INT; };
  Configuration result{.options = {.name = config.commName != nullptr ? config.commName : "nccl"},
                       .blocking = parent == nullptr || parent->blocking,
                       .orders_graphs = true};

  if (is_set(config.blocking)) {
    require(config.blocking == 0 || config.blocking == 1, "config.blocking is ", config.blocking,
            ", but must be 0 or 1");
    result.blocking = config.blocking == 1;
  }
  if (is_set(config.maxCTAs)) {
    constexpr int kMostBlocks = 64;  // Where NCCL caps it too.
    require(config.maxCTAs > 0, "config.maxCTAs is ", config.maxCTAs, ", but must be positive");
    result.options.max_blocks = std::min(config.maxCTAs, kMostBlocks);
  }
  if (is_set(config.graphUsageMode)) {
    constexpr int kMixing = 2;
    require(config.graphUsageMode >= 0 && config.graphUsageMode <= kMixing,
            "config.graphUsageMode is ", config.graphUsageMode, ", but must be 0, 1 or 2");
    result.orders_graphs = config.graphUsageMode == kMixing;
  }
  if (const std::string_view mixing = variable("NCCL_GRAPH_MIXING_SUPPORT"); !mixing.empty()) {
    result.orders_graphs = mixing != "0";
  }
  // Watchdog threads poll for errors, while another thread may be about to read the result.
  if (variable("SYMMEM_DRAIN").empty()) result.options.drain = Drain::on_abort;
  return result;
}

}  // namespace symmem::nccl

using namespace symmem::nccl;

extern "C" {

// NCCL encrypts its TCP sockets. Ranks here have none, and admit only processes of their own user.
ncclResult_t ncclSetEncryption(const ncclEncryptionConfig_t* config) {
  return guarded(__func__, [&] {
    require(config != nullptr, "the config is null");
    const auto wanted = read_versioned<ncclEncryptionConfig_t>(
        config, NCCL_ENCRYPTION_CONFIG_INITIALIZER, "NCCL_ENCRYPTION_CONFIG_INITIALIZER");
    if (wanted.mode == NCCL_ENCRYPTION_MODE_NONE) return;
    require(wanted.mode == NCCL_ENCRYPTION_MODE_PSK, "unknown mode ", wanted.mode);
    require(wanted.psk != nullptr, "the key is null");
  });
}

}  // extern "C"
