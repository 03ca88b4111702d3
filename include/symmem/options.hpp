// The options and operands of `Group`'s calls. An unset `timeout` means the group's.
//
// A `tag` is a number of the caller's that all ranks of a collective, or both ends of a message,
// must share, as they must the count and the type. If they differ, the group fails with `mismatch`
// and the report shows both. Put in it what symmem cannot see: the true type of data that you have
// converted or pass as bytes, or the length of a loop of calls. A tag never selects a message.
//
// A `kernel` is one of the names that `Group::kernels` lists. It forces that kernel, and with it
// its algorithm. Empty leaves the choice to symmem. All ranks of a call must run the same kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <symmem/attributes.hpp>
#include <symmem/span.hpp>
#include <symmem/stream.hpp>

namespace symmem {

/// The bitwise reductions take integers only.
enum class ReduceOp : std::uint8_t { sum, avg, prod, min, max, bit_and, bit_or, bit_xor };

constexpr bool is_bitwise(ReduceOp op) noexcept {
  return op == ReduceOp::bit_and || op == ReduceOp::bit_or || op == ReduceOp::bit_xor;
}

/// A family of kernels. A collective that has no member of the family throws `unsupported`.
enum class Algorithm : std::uint8_t {
  automatic,    ///< `one_shot` or `two_shot`, by size; `multicast` if SYMMEM_SAME_BITS is off.
  one_shot,     ///< Data goes straight to the ranks that need it. Every collective has it.
  two_shot,     ///< Each rank serves a slice: all-reduce, reduce, broadcast and the fused norm.
  multicast,    ///< Through an NVSwitch, which picks the order of additions.
  copy_engine,  ///< CUDA all-gather that leaves the SMs to other kernels.
};

/// When the work queued behind a failed GPU call may run. What the call left is not a result.
enum class Drain : std::uint8_t {
  /// Once `synchronize`, `status`, a call that throws or an `on_fault` callback has told the
  /// program.
  when_told,
  /// Once it calls `abort`, `shrink` or `Group::synchronize`. For a library whose own threads poll.
  on_abort,
  /// Without waiting. For a program that waits with CUDA's own calls, and then asks `status`.
  at_once,
};

/// The calls that a group sets memory aside for and loads kernels for. The other kind throws
/// `unsupported`. Signals, barriers on a channel, `put` and `get` work in every group.
enum class Calls : std::uint8_t {
  all,
  collectives,
  messages,  ///< `send`, `recv` and `send_recv`.
};

/// The dynamic scales of the fused norm's output. Each takes the largest magnitude in a group of a
/// row's values to the largest number of the output's type.
enum class Quantization : std::uint8_t {
  none,
  fp8_per_token,     ///< e4m3 values, and an fp32 scale for each row.
  fp8_per_128,       ///< e4m3 values, and an fp32 scale for each 128 of a row.
  fp8_per_128_pow2,  ///< The same, with each scale rounded up to a power of two (UE8M0).
  nvfp4,  ///< e2m1 values, two to a `uint8` from the low bits up, and an e4m3 scale for each 16.
};

/// The order in memory of dynamic scales, which have a row for each token.
enum class ScaleLayout : std::uint8_t {
  row_major,
  column_major,  ///< For fp8. Columns may be longer than the tokens; the rest is not written.
  swizzled,      ///< For NVFP4: tiles of 128 x 4 as cuBLAS and CUTLASS read them, padded with 0.
};

/// One way to run a collective.
struct KernelInfo {
  std::string_view name;  ///< Valid until the process ends.
  Algorithm algorithm;
  /// The most bytes that the call's largest operand may have, with equal shares and one row.
  /// `SIZE_MAX` if the kernel takes any size.
  std::size_t max_bytes;
};

SYMMEM_API std::string_view to_string(ReduceOp op) noexcept;
SYMMEM_API std::string_view to_string(Algorithm algorithm) noexcept;
SYMMEM_API std::string_view to_string(Calls calls) noexcept;
SYMMEM_API std::string_view to_string(Quantization quantization) noexcept;
SYMMEM_API std::string_view to_string(ScaleLayout layout) noexcept;

// These take the enumerators' names in any case, with `-` or `_`.
SYMMEM_API ReduceOp parse_reduce_op(std::string_view text);
SYMMEM_API Algorithm parse_algorithm(std::string_view text);
SYMMEM_API Drain parse_drain(std::string_view text);
SYMMEM_API Calls parse_calls(std::string_view text);
SYMMEM_API Quantization parse_quantization(std::string_view text);
SYMMEM_API ScaleLayout parse_scale_layout(std::string_view text);

struct GroupOptions {
  /// The deadline of each wait, set-up included: `SYMMEM_TIMEOUT`, or 10 minutes, unless set.
  std::optional<Timeout> timeout = {};
  /// Thread blocks that a collective may use: `SYMMEM_MAX_BLOCKS`, or 24, unless set.
  std::optional<int> max_blocks = {};
  /// What fault reports and logs call the group.
  std::string name = {};
  /// `SYMMEM_DRAIN`, or `when_told`, unless set.
  std::optional<Drain> drain = {};
  /// How long a failed GPU call holds its stream before the process ends with the report:
  /// `SYMMEM_HOLD_TIMEOUT`, or 30 seconds, unless set.
  std::optional<Timeout> hold_timeout = {};
  /// The same on all ranks. The groups that `split` and `shrink` make inherit it.
  Calls calls = Calls::all;
  /// What the group is for, such as `tensor parallel`. Reports show it beside the name.
  std::string description = {};
  /// Each rank's number in the whole job, by which reports name it. Empty: its number in the group.
  /// The ranks of a group that `split` or `shrink` makes keep theirs.
  std::vector<int> global_ranks = {};
};

struct BufferOptions {
  std::size_t signal_pad_bytes = 9216;
  /// Also maps the buffer for multicast, if every rank can.
  bool multicast = true;
};

struct CallOptions {
  StreamView stream = {};
  std::optional<Timeout> timeout = {};
};

struct CopyOptions {
  Algorithm algorithm = Algorithm::automatic;
  StreamView stream = {};
  std::optional<Timeout> timeout = {};
  std::uint32_t tag = 0;
  std::string_view kernel = {};
};

struct ReduceOptions {
  ReduceOp op = ReduceOp::sum;
  Algorithm algorithm = Algorithm::automatic;
  StreamView stream = {};
  std::optional<Timeout> timeout = {};
  std::uint32_t tag = 0;
  std::string_view kernel = {};
};

struct ReduceScatterOptions {
  ReduceOp op = ReduceOp::sum;
  Algorithm algorithm = Algorithm::automatic;
  /// The elements of each row that each rank gets, the same list on all ranks. Empty: equal shares.
  std::span<const std::size_t> counts = {};
  /// The input is a row-major matrix with this many rows, split along its last dimension.
  std::size_t rows = 1;
  StreamView stream = {};
  std::optional<Timeout> timeout = {};
  std::uint32_t tag = 0;
  std::string_view kernel = {};
};

struct AllGatherOptions {
  Algorithm algorithm = Algorithm::automatic;
  /// The elements that each rank gives, the same list on all ranks. Empty: equal shares.
  std::span<const std::size_t> counts = {};
  StreamView stream = {};
  std::optional<Timeout> timeout = {};
  std::uint32_t tag = 0;
  std::string_view kernel = {};
};

struct BarrierOptions {
  /// Without a channel the barrier is a collective. With one it is independent of collectives, of
  /// other channels and of signals.
  std::optional<int> channel = {};
  StreamView stream = {};
  std::optional<Timeout> timeout = {};
  std::uint32_t tag = 0;         ///< Only without a channel.
  std::string_view kernel = {};  ///< Only without a channel.
};

struct SignalOptions {
  int channel = 0;
  StreamView stream = {};
  std::optional<Timeout> timeout = {};
};

struct PutOptions {
  /// A channel on which the peer gets a signal once the data is there.
  std::optional<int> signal = {};
  StreamView stream = {};
};

struct GetOptions {
  StreamView stream = {};
};

/// Element counts of an uneven all-to-all: one `int64` a rank, in the device's memory.
struct DeviceCounts {
  AnyConstSpan send;
  AnySpan received;
};

/// Element counts of an uneven all-to-all: one a rank, in the host's memory, read during the call.
struct HostCounts {
  std::span<const std::size_t> send;
  std::span<const std::size_t> receive;
};

struct Send {
  AnyConstSpan data;
  int peer = 0;
  std::uint16_t tag = 0;
};

struct Recv {
  AnySpan data;
  int peer = 0;
  std::uint16_t tag = 0;
};

/// Row-major `tokens` x `weight.count` matrices of fp32, fp16 or bf16:
///
///     residual_out = round(round(sum of all ranks' input) + residual)
///     output       = round(residual_out / sqrt(mean(residual_out^2) + epsilon) * weight / scale)
///
/// With a `Quantization`, each value is also divided by its group's scale before it is rounded.
/// `residual_out` and `output` may each take the place of `input` or `residual`. Ranks must agree
/// on the shape, the types, the epsilon, the quantization and whether there is a `scale`.
struct RmsNormOperands {
  AnyConstSpan input;
  AnyConstSpan residual;
  AnyConstSpan weight;
  AnySpan residual_out;
  AnySpan output;  ///< Of the input's type, or fp8; for NVFP4, half as many `uint8`.
  /// One fp32 in the device's memory: fp8's static scale, or NVFP4's global one. Empty means 1.
  AnyConstSpan scale = {};
  AnySpan scales_out = {};  ///< The dynamic scales of a `Quantization`.
};

struct RmsNormOptions {
  float epsilon = 1e-6F;
  Algorithm algorithm = Algorithm::automatic;
  StreamView stream = {};
  std::optional<Timeout> timeout = {};
  std::string_view kernel = {};
  Quantization quantization = Quantization::none;
  ScaleLayout scale_layout = ScaleLayout::row_major;
};

}  // namespace symmem
