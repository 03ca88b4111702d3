// The names of kernels. A name stands for a protocol, and means the same in every collective.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <symmem/options.hpp>

// `ROW(name, algorithm)`.
#define SYMMEM_FOR_EACH_KERNEL(ROW)                                                           \
  /* GPU, low latency (LL): data travels in packets that carry their own flags. */            \
  ROW(one_shot_ll, one_shot)                                                                  \
  ROW(two_shot_ll, two_shot)                                                                  \
  /* GPU: ranks exchange headers, use symmetric memory in place, and stage the rest. */       \
  ROW(one_shot_bulk, one_shot)                                                                \
  ROW(two_shot_bulk, two_shot)                                                                \
  /* GPU: through the switch (NVLS), or by the copy engines. */                               \
  ROW(multicast, multicast)                                                                   \
  ROW(copy_engine, copy_engine)                                                               \
  /* Host: data is copied through the outboxes, from the first step on. */                    \
  ROW(one_shot_staged, one_shot)                                                              \
  ROW(two_shot_staged, two_shot)                                                              \
  /* Host: ranks offer their operands, use symmetric memory in place, and stage the rest. */  \
  ROW(one_shot_direct, one_shot)                                                              \
  ROW(two_shot_direct, two_shot)                                                              \
  /* Islands: each rank takes one slice of the message across the network. */                 \
  ROW(one_shot_sliced, one_shot)                                                              \
  ROW(two_shot_sliced, two_shot)                                                              \
  /* Islands: each rank's share crosses the network once for each island, through a proxy. */ \
  ROW(one_shot_packed, one_shot)                                                              \
  /* Islands: every piece goes straight to the network. */                                    \
  ROW(network, one_shot)                                                                      \
  /* Shared memory: a flag from every rank to every other, and no data. */                    \
  ROW(flags, one_shot)                                                                        \
  /* Shared memory: a ring buffer for each ordered pair of ranks. */                          \
  ROW(ring, one_shot)

namespace symmem::plan {

#define SYMMEM_ROW(name, algorithm) name,
enum class KernelId : std::uint8_t { none, SYMMEM_FOR_EACH_KERNEL(SYMMEM_ROW) };
#undef SYMMEM_ROW

struct KernelName {
  KernelId id;
  std::string_view text;
  Algorithm algorithm;
};

/// Indexed by `KernelId`.
#define SYMMEM_ROW(name, algorithm) KernelName{KernelId::name, #name, Algorithm::algorithm},
inline constexpr std::array kKernelNames{KernelName{KernelId::none, "", Algorithm::automatic},
                                         SYMMEM_FOR_EACH_KERNEL(SYMMEM_ROW)};
#undef SYMMEM_ROW

constexpr Algorithm algorithm_of(KernelId kernel) noexcept {
  return kKernelNames[static_cast<std::size_t>(kernel)].algorithm;
}

/// Takes any value, since a peer's signature may hold one.
constexpr std::string_view to_string(KernelId kernel) noexcept {
  const auto index = static_cast<std::size_t>(kernel);
  return index < kKernelNames.size() ? kKernelNames[index].text : "an unknown kernel";
}

constexpr bool is_ll(KernelId kernel) noexcept {
  return kernel == KernelId::one_shot_ll || kernel == KernelId::two_shot_ll;
}

constexpr bool is_staged(KernelId kernel) noexcept {
  return kernel == KernelId::one_shot_staged || kernel == KernelId::two_shot_staged;
}

}  // namespace symmem::plan
