#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <symmem/data_type.hpp>
#include <symmem/options.hpp>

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
};

constexpr bool is_collective(Operation operation) { return operation >= Operation::barrier; }

/// All that ranks must agree on about a call. Every collective sends it to every peer.
struct Signature {
  std::uint64_t count = 0;  // Elements, as `describe` words it for each operation; or the channel.
  Operation operation = Operation::user_kernel;
  DataType type = DataType::uint8;
  ReduceOp op = ReduceOp::sum;
  Algorithm algorithm = Algorithm::automatic;
  std::uint32_t detail = 0;  // The root, the row length, or a digest of uneven counts and offsets.

  friend bool operator==(const Signature&, const Signature&) = default;
};
static_assert(sizeof(Signature) == 16);

std::string_view to_string(Operation operation) noexcept;

/// For people: `reduce(1024 x bfloat16, sum, root 2, two_shot)`.
std::string describe(const Signature& signature);

}  // namespace symmem::plan
