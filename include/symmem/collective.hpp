// Launches a kernel that is written on <symmem/device/collective.cuh> as a collective of a group.
// It is experimental: a later release may change it. docs/reference/toolkit.md describes it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <symmem/attributes.hpp>
#include <symmem/error.hpp>
#include <symmem/group.hpp>
#include <symmem/handle.hpp>
#include <symmem/operand.hpp>
#include <symmem/span.hpp>
#include <symmem/stream.hpp>

namespace symmem {

namespace runtime {
struct UserCollective;
}

/// The spans of one launch.
inline constexpr std::size_t kMaxSpans = 16;

struct CollectiveOptions {
  /// Promises that the kernel touches no global memory before `run_collective`, `run_packets` or
  /// `await_stream`. It then uses programmatic dependent launch (PDL) where the group's own do.
  bool dependent_launch = false;
};

struct LaunchOptions {
  StreamView stream = {};
  std::optional<Timeout> timeout = {};
  std::uint32_t tag = 0;  ///< Anything else that ranks must agree on.

  /// The elements that ranks must agree on: those of the first span, unless set.
  std::optional<std::size_t> count = {};

  /// With 0, the grid has about a thread for each 16 bytes of those, within the group's SM budget.
  int blocks = 0;
  int threads = 0;
  std::size_t shared_bytes = 0;  ///< Dynamic shared memory, for each block.
};

/// Memory that a kernel reads or writes.
struct SpanArgument {
  AnyConstSpan span;
  bool written = false;
};

/// The same, for a member of the kernel's arguments that is an `Input`, an `Operand` or a `T*`.
template <class T>
struct TypedSpanArgument : SpanArgument {};

template <class Elements,
          class T = std::remove_pointer_t<decltype(std::declval<Elements>().data())>>
TypedSpanArgument<const T> reads(const Elements& span) {
  return {{span, false}};
}

template <class Elements,
          class T = std::remove_pointer_t<decltype(std::declval<Elements>().data())>>
TypedSpanArgument<T> writes(const Elements& span) {
  return {{AnySpan(span), true}};
}

inline TypedSpanArgument<const void> reads(AnyConstSpan span) { return {{span, false}}; }
inline TypedSpanArgument<void> writes(AnySpan span) { return {{span, true}}; }

/// A `Collective` whose arguments have no C++ type here, as for a kernel compiled at run time.
class SYMMEM_API AnyCollective {
 public:
  /// Builds the arguments from an `Operand` for each span, and returns their first member.
  using MakeArguments = std::function<GroupHandle&(std::span<const Operand>)>;

  /// Collective set-up. `find_kernel` gives the `cudaKernel_t` or `CUkernel`, whose one parameter
  /// must have `argument_bytes`. If it throws an `Error` on one rank, the call fails on all.
  AnyCollective(Group group, std::string_view name, const std::function<void*()>& find_kernel,
                std::size_t argument_bytes, const CollectiveOptions& options = {});

  void launch(const LaunchOptions& options, std::span<const SpanArgument> spans,
              const MakeArguments& make_arguments);

  /// The limits of `LaunchOptions`. They are the same on all ranks.
  [[nodiscard]] int max_blocks() const noexcept;
  [[nodiscard]] int max_threads() const noexcept;
  [[nodiscard]] std::size_t max_shared_bytes() const noexcept;

 private:
  Group group_;
  std::shared_ptr<const runtime::UserCollective> collective_;
};

}  // namespace symmem

namespace symmem::detail {

template <class T>
struct LocatedSpan {
  Operand operand;

  operator Operand() const { return operand; }
  operator T*() const { return reinterpret_cast<T*>(operand.data); }
  operator Input() const
    requires std::is_const_v<T>
  {
    return Input(operand);
  }
};

template <class Value>
void collect_span(const Value& value, SpanArgument*& free) {
  if constexpr (std::is_base_of_v<SpanArgument, Value>) *free++ = value;
}

template <class Value>
Value resolve_span(const Value& value, const Operand*& /*next*/) {
  return value;
}

template <class T>
LocatedSpan<T> resolve_span(const TypedSpanArgument<T>& /*span*/, const Operand*& next) {
  return {*next++};
}

struct AnyValue {
  template <class T>
  operator T() const;
};

// As a constraint, narrowing is an error even where this is a system header.
template <class Arguments, class... Values>
concept Initializes = requires(const Operand* next, const Values&... values) {
  Arguments{GroupHandle(), resolve_span(values, next)...};
};

/// Whether `Values` give each member after the first, and all memory is given as spans.
template <class Arguments, class... Values>
concept LaunchValues =
    Initializes<Arguments, Values...> && !Initializes<Arguments, Values..., AnyValue> &&
    (!std::is_pointer_v<Values> && ...);

}  // namespace symmem::detail

namespace symmem {

/// A `__global__` function as one of a group's collectives. Its one parameter is a struct that
/// begins with `GroupHandle group`. Like a copy of the `Group`, it keeps the rank in the group.
template <class Arguments>
class Collective : public AnyCollective {
  static_assert(std::is_trivially_copyable_v<Arguments> && std::is_standard_layout_v<Arguments>);
  static_assert(std::is_same_v<decltype(Arguments::group), GroupHandle> &&
                    offsetof(Arguments, group) == 0,
                "the arguments must begin with `GroupHandle group`");

 public:
  /// Collective set-up, in a file that is compiled as CUDA or HIP. Ranks must give the same `name`,
  /// which stands for the kernel in reports, the log and profilers.
  Collective(const Group& group, std::string_view name, void (*kernel)(Arguments),
             const CollectiveOptions& options = {})
      : AnyCollective(group, name, [=] { return find(kernel); }, sizeof(Arguments), options) {}

  /// Queues the kernel. `values` are the members that follow `group`, in order; give memory as
  /// `reads(span)` or `writes(span)`. Of two spans that overlap, one of which is written, the
  /// smaller must lie within the larger, and peers use neither in place.
  template <class... Values>
  void launch(const LaunchOptions& options, const Values&... values) {
    static_assert(detail::LaunchValues<Arguments, Values...>,
                  "launch needs one value for each member after `group`, with no narrowing: "
                  "reads(span) for an Input, and reads(span) or writes(span) for other memory");
    std::array<SpanArgument, (std::is_base_of_v<SpanArgument, Values> + ... + 0)> spans;
    [[maybe_unused]] SpanArgument* free = spans.data();
    (detail::collect_span(values, free), ...);

    std::optional<Arguments> arguments;
    const auto make = [&](std::span<const Operand> operands) -> GroupHandle& {
      [[maybe_unused]] const Operand* next = operands.data();
      return arguments.emplace(Arguments{GroupHandle(), detail::resolve_span(values, next)...})
          .group;
    };
    AnyCollective::launch(options, spans, std::cref(make));
  }

 private:
  /// Only the caller's own CUDA runtime knows the function.
  static void* find(void (*kernel)(Arguments));
};

#ifdef __CUDACC__
template <class Arguments>
void* Collective<Arguments>::find(void (*kernel)(Arguments)) {
  cudaKernel_t handle = nullptr;
  const cudaError_t status = cudaGetKernel(&handle, reinterpret_cast<const void*>(kernel));
  if (status != cudaSuccess) {
    throw Error(ErrorCode::system, std::string("cudaGetKernel: ") + cudaGetErrorString(status));
  }
  return handle;
}
#elif defined(__HIP__)
template <class Arguments>
void* Collective<Arguments>::find(void (*kernel)(Arguments)) {
  return reinterpret_cast<void*>(kernel);  // A process has one HIP runtime.
}
#endif

}  // namespace symmem
