#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include <symmem/data_type.hpp>
#include <symmem/options.hpp>

#include "plan/kernel_id.hpp"

namespace symmem::plan {

enum class Operation : std::uint8_t {
  user_kernel,
  put_signal,
  wait_signal,
  channel_barrier,
  send,
  recv,
  send_recv,
  put,
  get,
  synchronize,
  // The collectives.
  barrier,
  all_reduce,
  reduce,
  reduce_scatter,
  all_reduce_rms_norm,
  all_gather,
  broadcast,
  gather,
  scatter,
  all_to_all,
  all_to_all_uneven,
  user_collective,
  // A router's.
  set_map,
  resolve,
  dispatch,
  combine,
  send_dispatch,
  send_combine,
  receive,
};

constexpr bool is_collective(Operation operation) { return operation >= Operation::barrier; }

/// Whether it does arithmetic on its operands, rather than copy them.
constexpr bool reduces(Operation operation) {
  return operation == Operation::all_reduce || operation == Operation::reduce ||
         operation == Operation::reduce_scatter || operation == Operation::all_reduce_rms_norm;
}

/// All that ranks must agree on about a call. Every collective sends it to every peer. Kernels
/// compare it as two words, so it has no spare bits.
struct Signature {
  static constexpr int kCountBits = 40;
  static constexpr int kDetailBits = 24;

  /// Elements, as `describe` words it for each operation; or the channel.
  std::uint64_t count : kCountBits = 0;
  /// The root, a packed `NormDetail`, `UserDetail` or `RouterDetail`, a digest of uneven counts and
  /// offsets or of a map of experts, or `kHostCounts`.
  std::uint64_t detail : kDetailBits = 0;
  Operation operation = Operation::user_kernel;
  DataType type = DataType::uint8;
  ReduceOp op = ReduceOp::sum;
  KernelId kernel = KernelId::none;
  /// The caller's tag, the bits of a norm's epsilon, or the number of a router.
  std::uint32_t tag = 0;

  [[nodiscard]] constexpr Algorithm algorithm() const { return algorithm_of(kernel); }

  friend bool operator==(const Signature& a, const Signature& b) {
    using Words = std::array<std::uint64_t, 2>;
    return std::bit_cast<Words>(a) == std::bit_cast<Words>(b);
  }
};
static_assert(sizeof(Signature) == 16);

/// `Signature::detail` of an uneven all-to-all whose counts are on the host.
inline constexpr std::uint32_t kHostCounts = 1;

/// `Signature::detail` of the fused norm.
struct NormDetail {
  static_assert(kAllDataTypes.size() <= 16, "a type has 4 bits here");

  std::uint32_t row_length;  // From 1 to 2^16.
  Quantization quantization;
  DataType output_type;
  bool scaled;

  [[nodiscard]] constexpr std::uint32_t pack() const {
    return (row_length - 1) << 8 | static_cast<std::uint32_t>(quantization) << 5 |
           static_cast<std::uint32_t>(output_type) << 1 | (scaled ? 1 : 0);
  }
  static constexpr NormDetail unpack(std::uint32_t detail) {
    return {(detail >> 8) + 1, static_cast<Quantization>(detail >> 5 & 7),
            static_cast<DataType>(detail >> 1 & 0xF), (detail & 1) != 0};
  }
};

/// `Signature::detail` of a user's collective.
struct UserDetail {
  std::uint32_t number;  // Of its name, as user_names.hpp has it.
  int blocks = 1;        // At most 256.
  int threads = 32;      // A multiple of 32, up to 1,024.

  [[nodiscard]] constexpr std::uint32_t pack() const {
    return number << 13 | static_cast<std::uint32_t>((blocks - 1) << 5 | (threads / 32 - 1));
  }
  static constexpr UserDetail unpack(std::uint32_t detail) {
    return {detail >> 13, static_cast<int>(detail >> 5 & 0xFF) + 1,
            (static_cast<int>(detail & 0x1F) + 1) * 32};
  }
};

/// Stands for every set-up call. A caller's barrier has no count, so it matches none.
inline constexpr Signature kSetUp{.count = 1, .operation = Operation::barrier};

std::string_view to_string(Operation operation) noexcept;

/// The call's operation, or the name that a user's collective was given.
std::string_view name_of(const Signature& signature) noexcept;

/// For people: `reduce(1024 x bfloat16, sum, root 2, two_shot_ll)`.
std::string describe(const Signature& signature);

}  // namespace symmem::plan
