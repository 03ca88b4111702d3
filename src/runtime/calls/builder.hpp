// One call on its way from the public API to the engine.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include <symmem/error.hpp>
#include <symmem/group.hpp>

#include "backend/engine.hpp"
#include "base/fail.hpp"
#include "plan/kernel_table.hpp"
#include "plan/partition.hpp"
#include "runtime/calls/region.hpp"
#include "runtime/group.hpp"
#include "status/call.hpp"

namespace symmem::runtime {

class CallBuilder {
 public:
  /// Runs `body`, which checks the arguments, fills in `call` and submits it. Errors come out with
  /// the operation's name. A collective's also fail the group, since peers would wait for it.
  template <class Options, class Body>
  static Algorithm perform(symmem::Group& group, plan::Operation operation, const Options& options,
                           const Body& body) {
    CallBuilder builder(Group::of(group), operation, options.stream);
    try {
      if constexpr (requires { options.timeout; }) {
        if (options.timeout) builder.call.timeout = checked_timeout(*options.timeout);
      }
      if constexpr (requires { options.tag; }) builder.call.signature.tag = options.tag;
      body(builder);
      builder.timed_.finish();
    } catch (const Error& error) {
      builder.reject(error);
    }
    return builder.call.signature.algorithm();
  }

  [[nodiscard]] plan::Ranks everyone() const { return {0, size}; }

  /// These check their argument and put it into the signature.
  plan::Ranks root(int root_rank);
  void channel(int number);
  void reduce_with(ReduceOp op, DataType type);

  void elements(std::size_t count, DataType type) {
    require(count <= kMaxCount, "an operand is too large: ", count,
            " elements are past the limit of ", kMaxCount);
    call.signature.count = count;
    call.signature.type = type;
    call.bytes = count * size_of(type);
  }

  void require_peer(int peer) const;

  /// Settles the kernel, and puts it into the signature. It comes before `locate`.
  template <class Options>
  plan::KernelId choose(const plan::KernelTable& table, const Options& options, plan::Sizes sizes) {
    const plan::Signature& signature = call.signature;
    plan::Query query{signature.operation, Algorithm::automatic, sizes, signature.type,
                      signature.op};
    if constexpr (requires { options.algorithm; }) query.algorithm = options.algorithm;
    return call.signature.kernel =
               select_kernel(table, group.engine().target(), query, options.kernel);
  }

  /// Finds the buffer that `region` lies in, or else checks that the device can address it.
  [[nodiscard]] Operand locate(const Region& region) const {
    // The host addresses everything, and a staged kernel copies the operand wherever it lies. The
    // look-up would be a third of a small call's own time.
    return is_staged(call.signature.kernel) ? Operand{region.data} : look_up(region);
  }

  /// These locate an operand of `call` that peers may use in place, so that a capture scope maps
  /// it.
  void offer_input(const Region& region) {
    call.input = locate(region);
    offered_[0] = region.bytes;
  }
  void offer_output(const Region& region) {
    const bool is_input = region.data == call.input.data && region.bytes == offered_[0];
    call.output = is_input ? call.input : locate(region);
    offered_[1] = region.bytes;
  }

  /// The check of `locate`, for memory that peers will not touch.
  [[nodiscard]] std::byte* address(const Region& region) const;

  /// Hands a call's operands to the capture scope, if one is open, with the bytes of each that are
  /// offered to peers. `submit` does so for a form's.
  void record(std::span<Operand> operands, std::span<const std::size_t> offered) const;

  /// Looks `region` up, and keeps its buffer until the call is queued. For two operands at most.
  [[nodiscard]] Location hold(const Region& region) const;

  /// Whether the switch can work on any operand, by way of the group's staging.
  [[nodiscard]] bool stages_multicast() const { return group.engine().target().multicast; }

  /// Unless it can, checks that it reaches the `pieces` of `operand` in place, and makes ranks
  /// agree on that place.
  void require_multicast(const Operand& operand, const Region& region,
                         const plan::Partition& pieces);

  /// Makes ranks agree on `value`, by mixing it into the signature.
  void digest(std::uint64_t value);

  /// Ends the checks. Throws the group's fault, if it has one.
  backend::Engine& submit() {
    submitted_ = true;
    group.admit(call);
    if (group.queues_calls() && has_kernel) {
      status::note_queued(group.recorder(), call.signature);
    } else {
      timed_.begin(group.recorder(), call.signature, call.bytes);
    }
    return group.engine();
  }

  /// The same, for a call that runs on a collective's form.
  template <class Form>
  Form& submit() {
    Form* form = group.engine().form<Form>();
    if (form == nullptr) [[unlikely]] {
      refuse_kind();
    }
    submit();
    if (captured_ != nullptr) [[unlikely]] {
      record_operands();
    }
    return *form;
  }

  Group& group;
  const int rank;
  const int size;
  backend::Collective call;
  bool has_kernel = true;  // If not, the host counts the call on a GPU too.

 private:
  static constexpr std::size_t kMaxCount = (std::size_t{1} << plan::Signature::kCountBits) - 1;

  CallBuilder(Group& owner, plan::Operation operation, StreamView stream)
      : group(owner),
        rank(owner.rank()),
        size(owner.size()),
        call{{{.operation = operation}, stream, owner.timeout()}, {}, {}} {}

  [[nodiscard]] bool on_host() const { return group.device().kind() == DeviceKind::cpu; }

  /// Called while `error` is being handled.
  [[noreturn]] void reject(const Error& error) const;

  [[nodiscard]] Operand look_up(const Region& region) const;
  [[noreturn]] void refuse_kind() const;

  /// Whether a capture scope is open, and can make this call's ordinary operands symmetric.
  [[nodiscard]] bool is_recorded() const;
  void record_operands();

  backend::CapturedOperands* const captured_ = group.captured_operands();
  bool submitted_ = false;
  status::TimedCall timed_;
  std::array<std::size_t, 2> offered_{};  // Bytes of the input and of the output.
  mutable std::array<std::shared_ptr<const Buffer>, 2> held_;
};

/// Keeps peers from using an operand in place.
inline Operand as_ordinary(const Operand& operand) { return {operand.data}; }

}  // namespace symmem::runtime
